/* A run's folder: its lock, and the checkpoints in it. All calls are local. */
#ifndef LK_TRAIN_RUN_FOLDER_H
#define LK_TRAIN_RUN_FOLDER_H

#include "store/checkpoint.h"

lk_path lk_checkpoint_path(const char *run, int64_t step);

/* The highest step below `limit` that has a checkpoint folder, whole or not; -1 if none has. */
int64_t lk_checkpoint_before(const char *run, int64_t limit);

typedef struct lk_found_checkpoint {
    bool found;
    lk_path folder;
    lk_manifest manifest;
} lk_found_checkpoint;

/* The newest whole checkpoint of a run; damaged ones are named in warnings. Fails if there are
 * some and none is whole. The manifest lives in `arena`. */
lk_status lk_find_checkpoint(lk_arena *arena, const char *run, const lk_reporter *reporter,
                             lk_found_checkpoint *checkpoint);

/* The folder to read a model from, given a Hugging Face folder or name, a checkpoint or a run. */
lk_status lk_find_weights(const char *name, const lk_reporter *reporter, lk_path *folder);

/* Refuses a run that another job is using. The lock is a file descriptor, which starts as -1 and
 * ends with the process at the latest. Without `create`, a folder that is no run yet is left as it
 * is, and unlocked. */
lk_status lk_lock_run(const char *run, bool create, int *lock);

/* Whether a job holds the lock now. False on a file system without locks. */
bool lk_run_is_active(const char *run);

/* Clears the way for training on from `step`, or from the start with -1: removes what a killed
 * save left, and renames later checkpoints, which were found damaged. */
lk_status lk_tidy_checkpoints(const char *run, int64_t step);

lk_status lk_prune_checkpoints(const char *run, int64_t keep);

#endif
