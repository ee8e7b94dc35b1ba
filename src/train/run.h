/* The state of one training run on one rank, shared by the files that take it from start to end:
 *
 *   prepare.c    rank 0 opens the files, settles the recipe and decides where to start
 *   resume.c     holds a checkpoint against the recipe
 *   start.c      all ranks build the engine and get the weights
 *   announce.c   rank 0 says what is about to run
 *   loop.c       the steps, whose bookkeeping is in measure.c
 *   save.c       checkpoints
 *   finish.c     the final model and the summary */
#ifndef LK_TRAIN_RUN_H
#define LK_TRAIN_RUN_H

#include "train/run_folder.h"
#include "train/run_state.h"
#include "train/sources.h"
#include "train/train.h"

/* What rank 0 finds out and tells the others. Plain data. */
typedef struct lk_outset {
    lk_model_config model;
    lk_run_state state;
    int64_t train_samples, valid_samples;
    int64_t newest_saved; /* the step of the newest checkpoint folder in --save, or -1 */
    int64_t saved_step;   /* of the whole one that the run goes on from there, or -1 */
    bool from_checkpoint, finished;
} lk_outset;

/* What rank 0 alone has. */
typedef struct lk_lead {
    int lock;
    lk_found_checkpoint checkpoint;
    lk_options stored; /* the checkpoint's recipe */
    lk_sources sources;
    lk_blob *files; /* to save beside the weights, with two spare places */
    int file_count;
    lk_blob recipe;
    lk_metrics metrics;
    lk_status trouble; /* a failure that the other ranks have yet to hear of */
} lk_lead;

typedef struct lk_run {
    lk_job *job;
    lk_comm *comm;
    const lk_options *options;
    const lk_train_hooks *hooks;
    lk_lead *lead; /* NULL on the other ranks */
    lk_outset outset;

    lk_engine engine;
    lk_feed feed;
    lk_split train_split, valid_split;
    lk_run_state state;
    int64_t saved_step;
    double saved_at;
    int64_t next_token_bytes; /* sent for the coming step */
    int64_t peak_before_save;
    lk_train_result *result;
} lk_run;

/* Rank 0. Changes no file. */
lk_status lk_run_prepare(lk_run *run);

/* Rank 0. Finds the checkpoint of --save or else --load, and reads its recipe and progress. */
lk_status lk_run_find_checkpoint(lk_run *run, lk_run_state *stored);
/* Rank 0. Refuses a checkpoint of another recipe; otherwise takes its place in the run. */
lk_status lk_run_resume(lk_run *run, const lk_run_state *stored);

/* Rank 0, once the engine is built. */
void lk_run_announce(const lk_run *run);

/* The rest are collective. */

lk_status lk_run_start(lk_run *run);
lk_status lk_run_steps(lk_run *run);
/* Does nothing if this step is saved already. */
lk_status lk_run_save(lk_run *run);
/* Saves, and exports the model if the last step is done. */
lk_status lk_run_finish(lk_run *run);

#endif
