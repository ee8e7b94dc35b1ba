/* metrics.jsonl: a line per step. Rank 0 alone writes it; all calls are local. */
#ifndef LK_TRAIN_METRICS_H
#define LK_TRAIN_METRICS_H

#include "base/files.h"

typedef struct lk_step_metrics {
    int64_t step;
    double loss, grad_norm, lr;
    double step_seconds, wait_seconds;
    int64_t bytes_sent, tokens;
    bool skipped, validated;
    double valid_loss;
} lk_step_metrics;

typedef struct lk_metrics {
    lk_path path;
    int file; /* starts as -1 */
    int64_t size;
    lk_status failure; /* it sticks, so that the file never has a gap */
} lk_metrics;

/* Drops the lines after `step`, which a resume will write again, and any half-written one. */
lk_status lk_metrics_open(lk_metrics *metrics, const char *run, int64_t step);
lk_status lk_metrics_append(lk_metrics *metrics, const lk_step_metrics *row);
/* Before a checkpoint, so that no checkpoint is ahead of the lines. */
lk_status lk_metrics_sync(const lk_metrics *metrics);
void lk_metrics_close(lk_metrics *metrics);

#endif
