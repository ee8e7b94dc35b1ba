/* What a run's folder says, read and checked. Any file may be missing, because the run is young or
 * an earlier release made it. One that cannot be used is left out, with a warning.
 *
 * Amounts are doubles from 0 to 1e18. Texts are as the files have them, so they need escaping. */
#ifndef LK_REPORT_RECORDS_H
#define LK_REPORT_RECORDS_H

#include "report/history.h"

/* Weights, gradients, optimizer state, buckets in transit and activations. */
enum { LK_MEMORY_PARTS = 5 };

typedef struct lk_rank_plan {
    const char *host;
    double parts[LK_MEMORY_PARTS], peak_bytes, bytes_sent;
} lk_rank_plan;

/* Each of these ranks owns that many elements. Ranks count within a worker. */
typedef struct lk_owners {
    int first_rank, last_rank;
    double elements;
} lk_owners;

typedef struct lk_tensor_record {
    const char *name, *shape;
    bool frozen;
    double elements, first_bucket, last_bucket;
    lk_owners *owners;
    int owner_count;
} lk_tensor_record;

/* job.json */
typedef struct lk_job_record {
    int world; /* 0 without the file */
    int workers, threads, stage;
    const char *device;
    bool on_gpu;
    double first_step, steps, parameters, buckets;
    lk_rank_plan *ranks;
    lk_tensor_record *tensors;
    int tensor_count;
} lk_job_record;

/* Times are microseconds since rank 0 began the step, and may lie outside it. */
typedef struct lk_step_event {
    int rank;
    const char *name;
    double start, end;
    bool is_transfer;
    double wait, bytes_sent; /* the rank was blocked for the last `wait` of it */
    double bucket;           /* or -1 */
} lk_step_event;

/* snapshot.json */
typedef struct lk_snapshot_record {
    double step; /* 0 without the file */
    double microseconds;
    bool whole;
    lk_step_event *events; /* by rank */
    int event_count;
} lk_snapshot_record;

enum { LK_MOST_WARNINGS = 8 };

typedef struct lk_records {
    lk_arena arena;
    const char *name;   /* of the folder, without its parents */
    const char *recipe; /* YAML, or NULL */
    bool active;        /* a job is training it */
    double step, steps; /* reached, and wanted; the latter is 0 if unknown */
    lk_history history;
    lk_job_record job;
    lk_snapshot_record snapshot;
    double *peak_bytes; /* measured, by rank */
    int peak_count;
    const char *warnings[LK_MOST_WARNINGS];
    int warning_count;
} lk_records;

/* Fails only if the folder is no run's. Free the records also then. */
lk_status lk_records_read(const char *run, lk_records **records);
void lk_records_free(lk_records *records);

#endif
