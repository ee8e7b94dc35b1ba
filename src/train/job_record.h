/* job.json: how the latest job spreads a run over its ranks. It holds what the plan says each will
 * hold and send, and who owns which tensors. */
#ifndef LK_TRAIN_JOB_RECORD_H
#define LK_TRAIN_JOB_RECORD_H

#include "train/engine.h"
#include "train/job.h"
#include "train/run_state.h"

#define LK_JOB_FILE "job.json"

/* Rank 0, before the job's first step; local. Removes the snapshot of the job before. */
lk_status lk_write_job_record(const lk_job *job, const lk_engine *engine,
                              const lk_run_state *state);

#endif
