/* What a checkpoint holds of a run besides tensors and the recipe: progress.json. Plain data. */
#ifndef LK_TRAIN_RUN_STATE_H
#define LK_TRAIN_RUN_STATE_H

#include "base/files.h"

#define LK_PROGRESS_FILE "progress.json"
#define LK_RECIPE_FILE "recipe.yaml"

/* Files may move, so they are known by their contents. 0 stands for none. */
typedef struct lk_fingerprints {
    uint64_t data, valid_data, tokenizer, initial_weights;
} lk_fingerprints;

typedef struct lk_run_state {
    int64_t step, steps;
    int64_t position; /* samples read so far */
    int64_t skipped_in_a_row;
    int64_t bound_world; /* the world size where the recipe depends on it; otherwise 0 */
    lk_fingerprints fingerprints;
} lk_run_state;

lk_status lk_run_state_format(lk_arena *arena, const lk_run_state *state, lk_blob *text);
lk_status lk_run_state_parse(const lk_blob *text, lk_run_state *state);

#endif
