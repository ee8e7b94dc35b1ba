#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/targets.h"
#include "store/checkpoint_tensors.h"
#include "store/safetensors.h"

static const char notes[] = "a small file";

/* Gives a manifest the checksum of what it now says, or few inputs would get past that check. */
static void write_stamped(const lk_blob *text) {
    json_t *root = json_loadb(text->bytes, (size_t)text->size, 0, NULL);
    char *stamped = NULL;
    if (json_object_get(root, "checksum") == json_true()) {
        json_object_del(root, "checksum");
        char *plain = json_dumps(root, JSON_COMPACT | JSON_SORT_KEYS);
        uint64_t checksum = lk_checksum_bytes(plain, (int64_t)strlen(plain));
        json_object_set_new(root, "checksum", json_sprintf("%016" PRIx64, checksum));
        stamped = json_dumps(root, 0);
        free(plain);
    }
    fuzz_write(LK_MANIFEST_FILE, stamped ? stamped : text->bytes,
               stamped ? (int64_t)strlen(stamped) : text->size);
    free(stamped);
    json_decref(root);
}

/* The parts are the manifest and the weights. */
static bool run(const char *bytes, int64_t size) {
    lk_blob rest = {"", bytes, size}, text = fuzz_next_part(&rest);
    write_stamped(&text);
    fuzz_write(LK_WEIGHTS_FILE, rest.bytes, rest.size);
    fuzz_write("notes.txt", notes, sizeof notes);
    lk_arena arena = {0};
    lk_manifest manifest, again;
    bool accepted = fuzz_accepted(lk_checkpoint_inspect(&arena, ".", NULL, &manifest));
    if (accepted) {
        REQUIRE(!lk_manifest_format(&arena, &manifest, &text).code);
        REQUIRE(!lk_manifest_parse(&arena, &text, &again).code);
        REQUIRE(again.step == manifest.step && again.step >= 0);
        REQUIRE(again.file_count == manifest.file_count &&
                again.tensor_count == manifest.tensor_count);
    }
    lk_arena_free(&arena);
    return accepted;
}

static bool seed(int index, lk_buffer *input) {
    if (index >= 1) return false;
    lk_arena arena = {0};
    const float values[4] = {1, -2, 0.5F, 0};
    lk_safetensors_layout layout;
    lk_tensor_spec tensor = {.name = "weight", .dimensions = 2, .shape = {2, 2}};
    REQUIRE(!lk_safetensors_lay_out(&arena, &tensor, 1, &layout).code);
    uint64_t checksum = lk_checksum_bytes(layout.header.bytes, layout.header.size) +
                        lk_checksum_values(values, 4, layout.offsets[0]);
    const char *manifest = lk_arena_format(
        &arena,
        "{\"checksum\":true,\"format\":\"lockstep-checkpoint\",\"version\":1,\"step\":20,"
        "\"steps_taken\":20,"
        "\"optimizer\":\"adamw\",\"update_counts\":{\"weight\":19},\"files\":{"
        "\"" LK_WEIGHTS_FILE "\":{\"bytes\":%" PRId64 ",\"checksum\":\"%016" PRIx64 "\"},"
        "\"notes.txt\":{\"bytes\":%zu,\"checksum\":\"%016" PRIx64 "\"}}}",
        layout.offsets[1], checksum, sizeof notes, lk_checksum_bytes(notes, sizeof notes));
    fuzz_append(input, manifest, (int64_t)strlen(manifest) + 1);
    fuzz_append(input, layout.header.bytes, layout.header.size);
    fuzz_append(input, values, sizeof values);
    lk_arena_free(&arena);
    return true;
}

const fuzz_target fuzz_checkpoint = {"checkpoint", run, seed};
