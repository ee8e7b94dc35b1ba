/* Every stage ends in lk_coll_agree, so that a failure on one rank stops them all together. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "optim/rules.h"
#include "store/checkpoint_tensors.h"
#include "store/safetensors.h"

typedef struct sink {
    const lk_tensor_file *contents;
    lk_safetensors_layout layout;
    const char *path;
    int file, part;
    uint64_t checksum; /* of what this rank wrote */
} sink;

static lk_status write_values(void *context, int tensor, int64_t first, int64_t count,
                              const float *values) {
    sink *to = context;
    int64_t bytes = count * (int64_t)sizeof *values;
    int64_t offset = to->layout.offsets[lk_entry_of(to->contents, to->part, tensor)] +
                     first * (int64_t)sizeof *values;
    to->checksum += lk_checksum_values(values, count, offset);
    LK_TRY(lk_write_at(to->file, to->path, offset, values, bytes));
    /* The disk can start now, which also keeps the final flush from being one long silence. */
    if (bytes >= 1 << 18) sync_file_range(to->file, offset, bytes, SYNC_FILE_RANGE_WRITE);
    return lk_ok();
}

static lk_status open_sink(sink *to, bool create) {
    to->file = open(to->path, O_WRONLY | O_CLOEXEC | (create ? O_CREAT | O_TRUNC : 0), 0666);
    if (to->file < 0) return lk_fail_errno(LK_IO_FAILED, "cannot write %s", to->path);
    if (!create) return lk_ok();
    to->checksum = lk_checksum_bytes(to->layout.header.bytes, to->layout.header.size);
    return lk_write_at(to->file, to->path, 0, to->layout.header.bytes, to->layout.header.size);
}

static lk_status write_tensor_file(lk_dist *dist, lk_arena *arena, const lk_tensor_file *contents,
                                   const char *path, bool by_owners, lk_listed_file *listed) {
    lk_comm *comm = lk_dist_comm(dist);
    int rank = lk_comm_rank(comm);
    sink to = {.contents = contents, .path = path, .file = -1};
    uint64_t *checksums = lk_arena_allocate(arena, lk_comm_world_size(comm), sizeof *checksums);
    lk_status status =
        lk_safetensors_lay_out(arena, contents->entries, contents->entry_count, &to.layout);
    if (!checksums) status = lk_out_of_memory();
    if (!status.code && rank == 0) status = open_sink(&to, true);
    status = lk_coll_agree(comm, status);
    if (!status.code && by_owners)
        status = lk_coll_agree(comm, rank ? open_sink(&to, false) : status);
    for (to.part = contents->first_part; !status.code && to.part < contents->end_part; to.part++)
        status = lk_dist_export(dist, to.part, by_owners, (lk_tensor_writer){&to, write_values});
    lk_status closed = to.file < 0 ? lk_ok() : lk_sync_and_close(to.file, path);
    if (!status.code) status = lk_coll_agree(comm, closed);
    if (status.code || !checksums) return status;

    checksums[rank] = to.checksum;
    lk_coll_all_gather(comm, LK_PURPOSE_SAVE, checksums, sizeof *checksums);
    *listed = (lk_listed_file){contents->name, to.layout.offsets[contents->entry_count], 0};
    for (int writer = 0; writer < lk_comm_world_size(comm); writer++)
        listed->checksum += checksums[writer];
    return lk_comm_status(comm);
}

lk_status lk_check_shared_folder(lk_comm *comm, const char *folder) {
    lk_path path = lk_path_join(folder, "shared-storage-test");
    bool first = lk_comm_rank(comm) == 0;
    char token[16] = "";
    lk_status status = lk_ok();
    if (first && getrandom(token, sizeof token, 0) < 0)
        status = lk_fail_errno(LK_IO_FAILED, "getrandom");
    if (first && !status.code) status = lk_write_file(path.text, token, sizeof token);
    LK_TRY(lk_coll_agree(comm, status));
    lk_coll_broadcast(comm, LK_PURPOSE_CONTROL, 0, token, sizeof token);
    lk_arena arena = {0};
    lk_blob seen = {0};
    if (lk_read_file(&arena, path.text, sizeof token, &seen).code || seen.size != sizeof token ||
        memcmp(seen.bytes, token, sizeof token) != 0)
        status = lk_fail(LK_BAD_INPUT,
                         "%s is not on storage that this rank shares with rank 0, so "
                         "rank 0 must write checkpoints alone",
                         folder);
    lk_arena_free(&arena);
    status = lk_coll_agree(comm, status);
    if (first) unlink(path.text);
    return status;
}

static lk_status check_file_names(const lk_save_options *options) {
    for (int i = 0; i < options->file_count; i++) {
        const char *name = options->files[i].name;
        bool taken = !strcmp(name, LK_MANIFEST_FILE) || !strcmp(name, LK_WEIGHTS_FILE) ||
                     !strcmp(name, LK_OPTIMIZER_FILE);
        for (int k = 0; k < i; k++)
            taken |= strcmp(name, options->files[k].name) == 0;
        if (taken || !*name || strchr(name, '/'))
            return lk_fail(LK_BAD_INPUT, "\"%s\" cannot name a file in a checkpoint", name);
    }
    return options->step < 0 ? lk_fail(LK_BAD_INPUT, "a checkpoint's step is negative") : lk_ok();
}

static lk_status begin_folder(const char *folder, const char *partial) {
    if (!lk_is_file(lk_path_join(folder, LK_MANIFEST_FILE).text) && rmdir(folder) != 0 &&
        errno != ENOENT)
        return lk_fail(LK_BAD_INPUT, "%s exists and is not a checkpoint", folder);
    LK_TRY(lk_remove_tree(partial));
    return lk_make_folder(partial);
}

static lk_status write_small_files(lk_dist *dist, lk_arena *arena, const char *folder,
                                   const lk_save_options *options, lk_manifest *manifest) {
    for (const lk_blob *file = options->files; file < options->files + options->file_count;
         file++) {
        LK_TRY(lk_write_file(lk_path_join(folder, file->name).text, file->bytes, file->size));
        manifest->files[manifest->file_count++] =
            (lk_listed_file){file->name, file->size, lk_checksum_bytes(file->bytes, file->size)};
    }
    const lk_dist_config *config = lk_dist_configuration(dist);
    manifest->optimizer = lk_optimizer_name(&config->optimizer);
    manifest->steps_taken = lk_dist_counts_of(dist)->steps;
    manifest->tensor_count = config->table.tensor_count;
    manifest->update_counts =
        lk_arena_allocate(arena, manifest->tensor_count, sizeof *manifest->update_counts);
    if (!manifest->update_counts) return lk_out_of_memory();
    for (int t = 0; t < manifest->tensor_count; t++)
        manifest->update_counts[t] =
            (lk_update_count){config->table.tensors[t].name, lk_dist_counts_of(dist)->updates[t]};
    lk_blob text;
    LK_TRY(lk_manifest_format(arena, manifest, &text));
    return lk_write_file(lk_path_join(folder, text.name).text, text.bytes, text.size);
}

/* Afterwards `partial` is gone, or is the checkpoint that was replaced. */
static lk_status publish(const char *partial, const char *folder) {
    if (!lk_is_folder(folder)) return lk_rename_durably(partial, folder);
    if (renameat2(AT_FDCWD, partial, AT_FDCWD, folder, RENAME_EXCHANGE) != 0)
        return lk_fail_errno(LK_IO_FAILED, "cannot replace %s atomically (save under a new name)",
                             folder);
    return lk_sync_folder(lk_path_parent(folder).text);
}

lk_status lk_dist_save(lk_dist *dist, const char *folder, const lk_save_options *options) {
    LK_TRY(lk_dist_prepare_transfer(dist, false));
    lk_comm *comm = lk_dist_comm(dist);
    bool first = lk_comm_rank(comm) == 0;
    int length = (int)strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    lk_path partial = lk_path_format("%.*s.partial", length, folder);
    lk_arena arena = {0};
    lk_tensor_file files[LK_TENSOR_FILES];
    lk_manifest manifest = {.version = LK_CHECKPOINT_VERSION, .step = options->step};
    manifest.files =
        lk_arena_allocate(&arena, LK_TENSOR_FILES + options->file_count, sizeof *manifest.files);

    lk_status status = lk_list_tensor_files(&arena, dist, files);
    if (!manifest.files) status = lk_out_of_memory();
    if (first && !status.code) status = check_file_names(options);
    if (first && !status.code) status = begin_folder(folder, partial.text);
    status = lk_coll_agree(comm, status);
    if (!status.code && options->all_ranks_write)
        status = lk_check_shared_folder(comm, partial.text);
    for (int f = 0; f < LK_TENSOR_FILES && !status.code && files[f].entry_count > 0; f++)
        status = write_tensor_file(
            dist, &arena, &files[f], lk_path_join(partial.text, files[f].name).text,
            options->all_ranks_write, manifest.files + manifest.file_count++);
    if (!status.code) {
        if (first) status = write_small_files(dist, &arena, partial.text, options, &manifest);
        if (first && !status.code) status = publish(partial.text, folder);
        status = lk_coll_agree(comm, status);
    }
    if (first) lk_remove_tree(partial.text);
    lk_arena_free(&arena);
    return status;
}

lk_status lk_export_weights(lk_dist *dist, const char *folder, const lk_blob *files,
                            int file_count) {
    lk_comm *comm = lk_dist_comm(dist);
    bool first = lk_comm_rank(comm) == 0;
    lk_path path = lk_path_join(folder, LK_WEIGHTS_FILE);
    lk_path partial = lk_path_format("%s.partial", path.text);
    lk_arena arena = {0};
    lk_tensor_file contents[LK_TENSOR_FILES];
    lk_listed_file listed;
    lk_status status = lk_list_tensor_files(&arena, dist, contents);
    if (first && !status.code) status = lk_make_folder(folder);
    for (int i = 0; first && i < file_count && !status.code; i++)
        status =
            lk_write_file(lk_path_join(folder, files[i].name).text, files[i].bytes, files[i].size);
    status = lk_coll_agree(comm, status);
    if (!status.code)
        status = write_tensor_file(dist, &arena, contents, partial.text, false, &listed);
    if (!status.code)
        status = lk_coll_agree(comm, first ? lk_rename_durably(partial.text, path.text) : status);
    if (first) unlink(partial.text);
    lk_arena_free(&arena);
    return status;
}
