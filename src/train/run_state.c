#include "train/run_state.h"

#include "base/json.h"

lk_status lk_run_state_format(lk_arena *arena, const lk_run_state *state, lk_blob *text) {
    const lk_fingerprints *of = &state->fingerprints;
    json_t *hashes =
        json_pack("{sosososo}", "data", lk_json_hash(of->data), "valid_data",
                  lk_json_hash(of->valid_data), "tokenizer", lk_json_hash(of->tokenizer),
                  "initial_weights", lk_json_hash(of->initial_weights));
    json_t *root =
        json_pack("{sIsIsIsIsIso}", "step", (json_int_t)state->step, "steps",
                  (json_int_t)state->steps, "position", (json_int_t)state->position,
                  "skipped_in_a_row", (json_int_t)state->skipped_in_a_row, "bound_world_size",
                  (json_int_t)state->bound_world, "fingerprints", hashes);
    lk_status status = lk_json_to_blob(arena, root, LK_PROGRESS_FILE, text);
    json_decref(root);
    return status;
}

static bool read_state(const json_t *root, lk_run_state *state) {
    const json_t *hashes = json_object_get(root, "fingerprints");
    lk_fingerprints *of = &state->fingerprints;
    return lk_json_read_count(root, "step", &state->step) &&
           lk_json_read_count(root, "steps", &state->steps) &&
           lk_json_read_count(root, "position", &state->position) &&
           lk_json_read_count(root, "skipped_in_a_row", &state->skipped_in_a_row) &&
           lk_json_read_count(root, "bound_world_size", &state->bound_world) &&
           lk_json_read_hash(hashes, "data", &of->data) &&
           lk_json_read_hash(hashes, "valid_data", &of->valid_data) &&
           lk_json_read_hash(hashes, "tokenizer", &of->tokenizer) &&
           lk_json_read_hash(hashes, "initial_weights", &of->initial_weights);
}

lk_status lk_run_state_parse(const lk_blob *text, lk_run_state *state) {
    json_error_t error;
    json_t *root = json_loadb(text->bytes, (size_t)text->size, 0, &error);
    if (!root) return lk_fail(LK_BAD_INPUT, "%s: %s", text->name, error.text);
    bool whole = read_state(root, state);
    json_decref(root);
    if (whole) return lk_ok();
    return lk_fail(LK_BAD_INPUT, "%s: a field is missing or out of range", text->name);
}
