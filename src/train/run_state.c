#include "train/run_state.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/json.h"

lk_status lk_run_state_format(lk_arena *arena, const lk_run_state *state, lk_blob *text) {
    const lk_fingerprints *of = &state->fingerprints;
    json_t *root = json_pack("{sIsIsIsIsIs{sosososo}}", "step", (json_int_t)state->step, "steps",
                             (json_int_t)state->steps, "position", (json_int_t)state->position,
                             "skipped_in_a_row", (json_int_t)state->skipped_in_a_row,
                             "bound_world_size", (json_int_t)state->bound_world, "fingerprints",
                             "data", json_sprintf("%016" PRIx64, of->data), "valid_data",
                             json_sprintf("%016" PRIx64, of->valid_data), "tokenizer",
                             json_sprintf("%016" PRIx64, of->tokenizer), "initial_weights",
                             json_sprintf("%016" PRIx64, of->initial_weights));
    lk_status status = lk_json_to_blob(arena, root, LK_PROGRESS_FILE, text);
    json_decref(root);
    return status;
}

lk_status lk_run_state_parse(const lk_blob *text, lk_run_state *state) {
    json_error_t error;
    json_t *root = json_loadb(text->bytes, (size_t)text->size, 0, &error);
    json_int_t counts[5] = {0};
    const char *hashes[4] = {0};
    bool whole =
        root && json_unpack_ex(root, &error, 0, "{sIsIsIsIsIs{ssssssss}}", "step", &counts[0],
                               "steps", &counts[1], "position", &counts[2], "skipped_in_a_row",
                               &counts[3], "bound_world_size", &counts[4], "fingerprints", "data",
                               &hashes[0], "valid_data", &hashes[1], "tokenizer", &hashes[2],
                               "initial_weights", &hashes[3]) == 0;
    if (whole)
        *state = (lk_run_state){counts[0],
                                counts[1],
                                counts[2],
                                counts[3],
                                counts[4],
                                {strtoull(hashes[0], NULL, 16), strtoull(hashes[1], NULL, 16),
                                 strtoull(hashes[2], NULL, 16), strtoull(hashes[3], NULL, 16)}};
    json_decref(root);
    if (!whole) return lk_fail(LK_BAD_INPUT, "%s: %s", text->name, error.text);
    for (int i = 0; i < 5; i++)
        if (counts[i] < 0 || counts[i] > INT64_MAX / 2)
            return lk_fail(LK_BAD_INPUT, "%s: a count is out of range", text->name);
    return lk_ok();
}
