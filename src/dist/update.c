#include <math.h>

#include "dist/internal.h"
#include "optim/rules.h"

/* At stage 0 every rank updates everything, and at stage 3 weights are gathered on use. */
static bool gathers_after_update(const lk_dist *dist) {
    return dist->plan.sharding.stage == 1 || dist->plan.sharding.stage == 2;
}

/* Only for buckets that have been updated: an earlier gather would send old weights. */
static void start_gathers_before(lk_dist *dist, int64_t end) {
    lk_param_sync *sync = &dist->param_sync;
    for (; sync->next_bucket < end; sync->next_bucket++) {
        int unit = dist->plan.buckets[sync->next_bucket].unit;
        if (!dist->plan.units[unit].frozen)
            sync->tickets[unit] = lk_dist_share_bucket(dist, sync->next_bucket,
                                                       LK_PURPOSE_WEIGHT_GATHER, &dist->weights);
    }
}

static void update_bucket(lk_dist *dist, int64_t bucket, double lr_scale, float gradient_scale) {
    lk_slice *slices = dist->slice_space;
    int rank = dist->plan.sharding.stage == 0 ? LK_EVERY_RANK : dist->rank;
    int count = lk_plan_slices(&dist->plan, bucket, rank, slices);
    for (const lk_slice *slice = slices; slice < slices + count; slice++) {
        if (!lk_tensor_was_used(dist, slice->tensor)) continue;
        const lk_param_group *group =
            &dist->config.groups[dist->plan.table.tensors[slice->tensor].group];
        lk_update update = {.tensor = slice->tensor,
                            .first = slice->first,
                            .count = slice->count,
                            .weights = lk_slice_of(&dist->weights, slice),
                            .gradient = lk_slice_of(&dist->gradients, slice),
                            .gradient_scale = gradient_scale,
                            .lr = group->lr * lr_scale,
                            .weight_decay = group->weight_decay,
                            .number = dist->update_counts[slice->tensor]};
        for (int state = 0; state < dist->state_count; state++)
            update.states[state] = lk_slice_of(&dist->states[state], slice);
        lk_optimizer_apply(&dist->config.optimizer, dist->device, &update);
    }
}

lk_status lk_dist_update(lk_dist *dist, double lr_scale) {
    lk_status status = lk_dist_expect(dist, LK_GRADIENTS_SYNCED, __func__);
    if (!status.code) status = lk_dist_expect_released(dist, __func__);
    if (status.code) return status;
    if (!isfinite(lr_scale) || lr_scale < 0)
        return lk_fail(LK_MISUSE, "%s: the learning rate's scale is %g", __func__, lr_scale);
    dist->phase = LK_BETWEEN_STEPS;
    if (!dist->summary.finite) return status;

    for (int t = 0; t < dist->plan.table.tensor_count; t++)
        dist->update_counts[t] += lk_tensor_was_used(dist, t);
    float gradient_scale = lk_clipping_scale(&dist->config.optimizer, dist->summary.gradient_norm);
    if (gathers_after_update(dist)) dist->param_sync.next_bucket = 0;
    /* In table order, which is the order that the next forward needs them in. */
    for (int64_t bucket = 0; bucket < dist->plan.bucket_count; bucket++) {
        update_bucket(dist, bucket, lr_scale, gradient_scale);
        if (dist->plan.sharding.overlap_gather_with_update) start_gathers_before(dist, bucket + 1);
        lk_comm_poll(dist->comm);
    }
    return lk_comm_status(dist->comm);
}

lk_status lk_dist_start_param_sync(lk_dist *dist) {
    start_gathers_before(dist, dist->plan.bucket_count);
    return lk_comm_status(dist->comm);
}

void lk_param_sync_wait(lk_dist *dist, int unit) {
    start_gathers_before(dist, dist->plan.bucket_count);
    lk_comm_wait(dist->comm, dist->param_sync.tickets[unit]);
}

lk_status lk_dist_finish_param_sync(lk_dist *dist) {
    for (int unit = 0; unit < dist->plan.unit_count; unit++)
        lk_param_sync_wait(dist, unit);
    return lk_comm_status(dist->comm);
}

lk_status lk_dist_step(lk_dist *dist, double lr_scale) {
    lk_status status = lk_dist_expect(dist, LK_GRADIENTS_SYNCED, __func__);
    if (!status.code) status = lk_dist_update(dist, lr_scale);
    if (!status.code) status = lk_dist_start_param_sync(dist);
    if (!status.code && !dist->plan.sharding.overlap_param_gather)
        status = lk_dist_finish_param_sync(dist);
    return status;
}
