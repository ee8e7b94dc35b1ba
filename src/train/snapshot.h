/* snapshot.json: each rank's peak memory so far, and the latest step's timeline on a few ranks. */
#ifndef LK_TRAIN_SNAPSHOT_H
#define LK_TRAIN_SNAPSHOT_H

#include "train/job.h"
#include "train/trace.h"

#define LK_SNAPSHOT_FILE "snapshot.json"

enum { LK_SNAPSHOT_RANKS = 8 };

int64_t lk_peak_resident_bytes(void);

/* After a job's steps 1, 10, 100 and so on: a new run has one soon, and a long one pays nothing. */
bool lk_snapshot_is_due(int64_t steps_taken);

/* Collective, between steps. A file that cannot be written costs only a warning. */
lk_status lk_take_snapshot(const lk_job *job, const lk_trace *trace);

#endif
