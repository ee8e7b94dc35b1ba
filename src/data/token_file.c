#include "data/token_file.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/integers.h"
#include "data/npy.h"

enum { LLMC_GPT2 = 20240520, LLMC_LLAMA3 = 20240801, LLMC_HEADER_BYTES = 1024 };
enum { INDEX_HEADER_BYTES = 34, INDEX_CHECKS = 4096 };

/* Nothing in these files need be aligned. */
static inline uint64_t load(const char *bytes, int width, bool big_endian) {
    uint64_t value = 0;
    memcpy(&value, bytes, (size_t)width);
    return big_endian ? be64toh(value) >> (64 - 8 * width) : le64toh(value);
}

bool lk_is_llmc(const char *head, int64_t size) {
    return size >= 4 && (load(head, 4, false) == LLMC_GPT2 || load(head, 4, false) == LLMC_LLAMA3);
}

lk_status lk_llmc_layout(const lk_blob *file, lk_token_layout *layout) {
    if (file->size < LLMC_HEADER_BYTES || !lk_is_llmc(file->bytes, file->size))
        return lk_fail(LK_BAD_INPUT, "%s: the llm.c header is cut short", file->name);
    bool gpt2 = load(file->bytes, 4, false) == LLMC_GPT2;
    uint64_t version = load(file->bytes + 4, 4, false);
    if (version != (gpt2 ? 1 : 7))
        return lk_fail(LK_BAD_INPUT, "%s: llm.c token file version %" PRIu64 " is not supported",
                       file->name, version);
    *layout = (lk_token_layout){.offset = LLMC_HEADER_BYTES,
                                .count = (int64_t)load(file->bytes + 8, 4, false),
                                .width = gpt2 ? 2 : 4};
    if (file->size != layout->offset + layout->count * layout->width)
        return lk_fail(LK_BAD_INPUT,
                       "%s: its header promises %" PRId64 " tokens but it has room for %" PRId64
                       "; is the copy complete?",
                       file->name, layout->count, (file->size - layout->offset) / layout->width);
    return lk_ok();
}

/* The .bin is read as one stream, which is right if each sequence ends where the next starts. A
 * large index is sampled, always with its last sequence. */
static bool sequences_tile(const lk_blob *index, int64_t sequences, int width, int64_t bytes) {
    if (sequences == 0) return bytes == 0;
    const char *lengths = index->bytes + INDEX_HEADER_BYTES, *starts = lengths + 4 * sequences;
    for (int64_t i = sequences - 1; i >= 0; i -= lk_divide_up(sequences, INDEX_CHECKS)) {
        uint64_t end = load(starts + 8 * i, 8, false) + load(lengths + 4 * i, 4, false) * width;
        if (end != (i + 1 < sequences ? load(starts + 8 * (i + 1), 8, false) : (uint64_t)bytes))
            return false;
    }
    return load(starts, 8, false) == 0 && bytes % width == 0;
}

lk_status lk_megatron_layout(const lk_blob *index, const lk_blob *data, lk_token_layout *layout) {
    static const int widths[] = {0, 1, 1, 2, 4, 8, 0, 0, 2}; /* 6 and 7 are floats */
    if (index->size < INDEX_HEADER_BYTES || memcmp(index->bytes, "MMIDIDX\0\0", 9) != 0)
        return lk_fail(LK_BAD_INPUT, "%s: not a Megatron index, which starts with MMIDIDX",
                       index->name);
    uint64_t version = load(index->bytes + 9, 8, false), type = load(index->bytes + 17, 1, false);
    uint64_t sequences = load(index->bytes + 18, 8, false);
    uint64_t boundaries = load(index->bytes + 26, 8, false);
    if (version != 1)
        return lk_fail(LK_BAD_INPUT, "%s: Megatron index version %" PRIu64 " is not supported",
                       index->name, version);
    if (type > 8 || widths[type] == 0)
        return lk_fail(LK_BAD_INPUT, "%s: its type code %" PRIu64 " is not one of integers",
                       index->name, type);
    uint64_t room = (uint64_t)index->size - INDEX_HEADER_BYTES;
    if (sequences > room / 12 || boundaries > (room - 12 * sequences) / 8)
        return lk_fail(LK_BAD_INPUT,
                       "%s: too short for its %" PRIu64 " sequences; is the copy complete?",
                       index->name, sequences);
    if (!sequences_tile(index, (int64_t)sequences, widths[type], data->size))
        return lk_fail(LK_BAD_INPUT,
                       "%s: its %" PRId64 " bytes are not the sequences that %s lists; are both "
                       "complete, and from the same run?",
                       data->name, data->size, index->name);
    *layout = (lk_token_layout){.count = data->size / widths[type],
                                .width = widths[type],
                                .is_signed = type != 1 && type != 8};
    return lk_ok();
}

lk_status lk_map_file(int file, const char *name, lk_blob *mapped) {
    struct stat info;
    if (fstat(file, &info) != 0) return lk_fail_errno(LK_BAD_INPUT, "%s", name);
    if (info.st_size == 0) return lk_fail(LK_BAD_INPUT, "%s: the file is empty", name);
    void *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED) return lk_fail_errno(LK_IO_FAILED, "cannot map %s", name);
    /* Samples are short and scattered, so reading ahead would fetch mostly what is not wanted. */
    if (info.st_size > 1 << 30) madvise(bytes, (size_t)info.st_size, MADV_RANDOM);
    *mapped = (lk_blob){name, bytes, info.st_size};
    return lk_ok();
}

static lk_status map_path(const char *path, lk_blob *mapped) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return lk_fail_errno(LK_BAD_INPUT, "%s", path);
    lk_status status = lk_map_file(file, path, mapped);
    close(file);
    return status;
}

static void unmap(lk_blob *mapped) {
    if (mapped->bytes) munmap((void *)mapped->bytes, (size_t)mapped->size);
    *mapped = (lk_blob){0};
}

lk_status lk_token_file_open(const lk_input *input, lk_token_file *file) {
    *file = (lk_token_file){0};
    LK_TRY(map_path(input->path, &file->mapped));
    if (input->format == LK_FORMAT_NPY) return lk_npy_layout(&file->mapped, &file->layout);
    if (input->format == LK_FORMAT_LLMC) return lk_llmc_layout(&file->mapped, &file->layout);
    lk_path path = lk_megatron_sibling(input->path, ".idx");
    lk_blob index = {0};
    LK_TRY(map_path(path.text, &index));
    lk_status status = lk_megatron_layout(&index, &file->mapped, &file->layout);
    unmap(&index);
    return status;
}

void lk_token_file_close(lk_token_file *file) {
    unmap(&file->mapped);
}

void lk_token_file_release_pages(const lk_token_file *file) {
    madvise((void *)file->mapped.bytes, (size_t)file->mapped.size, MADV_DONTNEED);
}

/* Returns how many were below the limit. Inlined with each constant width. */
static inline int64_t widen(const char *bytes, int width, bool big_endian, int64_t count,
                            uint64_t limit, int32_t *tokens) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t id = load(bytes + i * width, width, big_endian);
        if (id >= limit) return i;
        tokens[i] = (int32_t)id;
    }
    return count;
}

static lk_status refuse_token(const lk_token_file *file, int64_t position, int64_t vocabulary) {
    const lk_token_layout *layout = &file->layout;
    uint64_t sign = 1ULL << (8 * layout->width - 1);
    uint64_t id = load(file->mapped.bytes + layout->offset + position * layout->width,
                       layout->width, layout->big_endian);
    bool negative = layout->is_signed && id >= sign;
    return lk_fail(LK_BAD_INPUT,
                   "%s: token %s%" PRIu64 " at position %" PRId64
                   " is outside the vocabulary of %" PRId64 "; %s",
                   file->mapped.name, negative ? "-" : "", negative ? 2 * sign - id : id, position,
                   vocabulary,
                   negative ? "is it padding, or was it saved in too narrow a type?"
                            : "was it made with another tokenizer?");
}

lk_status lk_token_file_read(const lk_token_file *file, int64_t first, int64_t count,
                             int64_t vocabulary, int32_t *tokens) {
    int width = file->layout.width;
    bool big = file->layout.big_endian;
    const char *bytes = file->mapped.bytes + file->layout.offset + first * width;
    /* Read as unsigned, a negative id is at least this. */
    int64_t negative = file->layout.is_signed && width < 4 ? 1 << (8 * width - 1) : INT32_MAX;
    uint64_t limit = (uint64_t)lk_min(vocabulary, negative);
    int64_t good = width == 1   ? widen(bytes, 1, big, count, limit, tokens)
                   : width == 2 ? widen(bytes, 2, big, count, limit, tokens)
                   : width == 4 ? widen(bytes, 4, big, count, limit, tokens)
                                : widen(bytes, 8, big, count, limit, tokens);
    return good == count ? lk_ok() : refuse_token(file, first + good, vocabulary);
}
