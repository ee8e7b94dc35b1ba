/* What one rank will hold and send, from the plan alone. lk_dist_create allocates by these
 * figures, and tests hold the ledger to them byte for byte. */
#ifndef LK_DIST_FOOTPRINT_H
#define LK_DIST_FOOTPRINT_H

#include "base/exact_sum.h"
#include "dist/schedule.h"

/* What each rank tells all others at the end of a gradient sync. */
typedef struct lk_rank_summary {
    lk_exact_sum squares, loss;
    uint64_t flags;
    uint64_t used[]; /* a bit per tensor */
} lk_rank_summary;

int64_t lk_rank_summary_bytes(const lk_plan *plan);

lk_dist_memory lk_plan_memory(const lk_plan *plan, const lk_schedule *schedule, int state_count,
                              int rank);

/* Adds the bytes that `rank` sends in one step to `sent`, by purpose. */
void lk_plan_traffic(const lk_plan *plan, const lk_schedule *schedule, int64_t micro_batches,
                     int rank, int64_t sent[LK_PURPOSE_COUNT]);

/* How many micro-batches of a step run on `rank`. */
static inline int64_t lk_micro_batches_on(int64_t micro_batches, int world, int rank) {
    return (micro_batches + world - 1 - rank) / world;
}

#endif
