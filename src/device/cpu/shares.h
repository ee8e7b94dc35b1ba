/* Cuts a job into one share for each thread, as large as that thread has lately been fast.
 *
 * Cores are unequal on hybrid processors, and on a shared host for seconds at a time. Many small
 * tasks would even that out too, but each task of a product copies an operand anew. */
#ifndef LK_DEVICE_CPU_SHARES_H
#define LK_DEVICE_CPU_SHARES_H

#include "device/cpu/pool.h"

/* One for each thread. */
typedef struct lk_pace {
    double lead;    /* its speed over the mean, less one; so zeros are the start */
    double share;   /* of the latest job, over the mean */
    double seconds; /* until it had finished that, or 0 if it took none */
} lk_pace;

/* The items from `first` up to `end`, which is more. */
typedef void lk_share_task(void *job, int64_t first, int64_t end, int worker);

/* Covers the items from 0 to `count`, and then learns from the times. */
void lk_run_shares(lk_pool *pool, lk_pace *paces, int threads, int64_t count, lk_share_task *task,
                   void *job);

/* Moves the leads towards those with which all threads would have finished together. */
void lk_learn_paces(lk_pace *paces, int threads);

#endif
