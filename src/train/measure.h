/* The loop's bookkeeping: what a step took and sent, and who hears of it. */
#ifndef LK_TRAIN_MEASURE_H
#define LK_TRAIN_MEASURE_H

#include "train/run.h"

typedef struct lk_measured_step {
    lk_step_metrics row;
    lk_traffic before;
    double began;
} lk_measured_step;

/* Local, around the step run->state.step. The first fills in the row's step, rate and tokens. */
lk_measured_step lk_begin_measuring(lk_run *run);
void lk_end_measuring(lk_run *run, const lk_step_summary *summary, lk_measured_step *step);

/* Collective. The samples travel during one step, and are booked to the next, which uses them. */
void lk_hand_out_next_batch(lk_run *run);

/* Local. Adds the row to the result and to rank 0's metrics. After too many skipped steps in a row
 * it gives LK_DIVERGED, on all ranks alike. */
lk_status lk_record_step(lk_run *run, const lk_step_metrics *row);

#endif
