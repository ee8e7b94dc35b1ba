#include "dist/footprint.h"

#include "base/integers.h"

static const int64_t element = sizeof(float);

int64_t lk_rank_summary_bytes(const lk_plan *plan) {
    return (int64_t)sizeof(lk_rank_summary) +
           lk_divide_up(plan->table.tensor_count, 64) * (int64_t)sizeof(uint64_t);
}

lk_dist_memory lk_plan_memory(const lk_plan *plan, const lk_schedule *schedule, int state_count,
                              int rank) {
    int stage = plan->sharding.stage;
    int64_t trainable_shard = lk_plan_shard_elements(plan, rank, true);
    return (lk_dist_memory){
        .weights =
            element * (stage >= 3 ? lk_plan_shard_elements(plan, rank, false) : plan->elements),
        .gradients = element * (stage >= 2 ? trainable_shard : plan->trainable_elements),
        .optimizer =
            element * state_count * (stage >= 1 ? trainable_shard : plan->trainable_elements),
        .gradient_pool = element * schedule->reductions.pool_elements,
        .inbox = element * schedule->inbox_slots * (plan->world - 1) * schedule->inbox_stride,
        .weight_pool = element * schedule->gathers.pool_elements};
}

void lk_plan_traffic(const lk_plan *plan, const lk_schedule *schedule, int64_t micro_batches,
                     int rank, int64_t sent[LK_PURPOSE_COUNT]) {
    int64_t others = plan->world - 1;
    int64_t own_batches = lk_micro_batches_on(micro_batches, plan->world, rank);
    int64_t exchanges = plan->sharding.sync_once_per_step ? lk_min(1, own_batches) : own_batches;
    int64_t shard = lk_plan_shard_elements(plan, rank, true);
    sent[LK_PURPOSE_GRADIENT_REDUCE] += exchanges * (plan->trainable_elements - shard) * element;
    sent[LK_PURPOSE_SUMMARY] += others * lk_rank_summary_bytes(plan);
    if (plan->sharding.stage == 0)
        sent[LK_PURPOSE_GRADIENT_GATHER] += others * shard * element;
    else if (plan->sharding.stage < 3)
        sent[LK_PURPOSE_WEIGHT_GATHER] += others * shard * element;
    /* At stage 3, weights go to wherever a micro-batch runs. */
    for (int i = 0; i < schedule->gathers.count; i++)
        sent[LK_PURPOSE_WEIGHT_GATHER] +=
            (micro_batches - own_batches) * element *
            lk_plan_owned_of_unit(plan, schedule->gathers.items[i].unit, rank);
}
