/* Training and evaluation as whole jobs. Both are collective, and fail on all ranks together
 * unless the failure is LK_COMM_FAILED. */
#ifndef LK_TRAIN_TRAIN_H
#define LK_TRAIN_TRAIN_H

#include "train/engine.h"
#include "train/forecast.h"
#include "train/metrics.h"

typedef struct lk_train_hooks {
    void *context;
    /* Asked on every rank at every step. If any says yes, all save and stop after that step. */
    bool (*should_stop)(void *context);
    /* Rank 0, after each step. */
    void (*step_done)(void *context, const lk_step_metrics *metrics, int64_t steps);
} lk_train_hooks;

/* Rank 0's view. Times and traffic cover the steps of this invocation. */
typedef struct lk_train_result {
    int64_t first_step, step, steps; /* it went from the first to `step`, out of `steps` */
    bool was_finished;               /* there was nothing to do */
    int64_t tokens;
    double valid_loss; /* the last one, or NaN */
    double start_seconds, load_seconds, save_seconds, step_seconds;
    lk_traffic traffic[LK_PURPOSE_COUNT];
    double hidden_seconds, exposed_seconds; /* of the steps' own collectives */
    lk_advice advice;
} lk_train_result;

lk_status lk_train(lk_job *job, const lk_train_hooks *hooks, lk_train_result *result);

/* `lockstep eval`: every whole sample of the data, once. */
lk_status lk_evaluate(lk_job *job, lk_evaluation *result);

#endif
