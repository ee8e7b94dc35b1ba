#include "base/integers.h"
#include "dist/internal.h"

/* Ranks [0, active) have a micro-batch in the round. */
static int active_ranks(const lk_dist *dist, int64_t round) {
    int world = dist->plan.world;
    return (int)lk_min(world, dist->position.micro_batches - round * world);
}

static bool is_last_round(const lk_dist *dist, int64_t round) {
    return round == dist->position.rounds - 1;
}

/* Whether the model has nothing more to do in the pipeline's round. */
static bool model_is_past_round(const lk_dist *dist) {
    return dist->pipeline.round < dist->position.round;
}

static float *pool_space(const lk_dist *dist, const lk_visit *visit, int64_t bucket) {
    const lk_flat_buffer *pool = visit->is_gather ? &dist->weight_pool : &dist->gradient_pool;
    return pool->data + visit->pool_offset + dist->plan.buckets[bucket].offset -
           dist->plan.units[visit->unit].offset;
}

lk_ticket lk_dist_share_bucket(lk_dist *dist, int64_t bucket, lk_purpose purpose,
                               const lk_flat_buffer *buffer) {
    const lk_plan *plan = &dist->plan;
    return lk_coll_from_owners(dist->comm, lk_plan_label(plan, bucket, purpose),
                               lk_plan_segments(plan, bucket, dist->segment_space), plan->world,
                               NULL, buffer->data + plan->buckets[bucket].offset);
}

/* Stage 3: brings a bucket's weights from the owners' shards into the pool of each active rank. */
static bool try_gather(lk_dist *dist, const lk_visit *visit, int64_t bucket) {
    lk_pipeline *pipeline = &dist->pipeline;
    const lk_plan *plan = &dist->plan;
    int receivers = active_ranks(dist, pipeline->round);
    lk_ticket last_writer = visit->predecessor < 0 ? pipeline->gathers_of_last_round
                                                   : pipeline->gather_tickets[visit->predecessor];
    if (!model_is_past_round(dist) && dist->position.time < visit->reserved_from) return false;
    if (dist->rank < receivers && !lk_comm_done(dist->comm, last_writer)) return false;

    lk_purpose purpose = dist->position.training ? LK_PURPOSE_WEIGHT_GATHER : LK_PURPOSE_EVALUATION;
    float *whole = pool_space(dist, visit, bucket);
    lk_slice *owned = dist->slice_space;
    int count = lk_plan_slices(plan, bucket, dist->rank, owned);
    pipeline->newest_gather =
        lk_coll_from_owners(dist->comm, lk_plan_label(plan, bucket, purpose),
                            lk_plan_segments(plan, bucket, dist->segment_space), receivers,
                            count ? lk_slice_of(&dist->weights, owned) : NULL, whole);
    pipeline->gather_tickets[visit - dist->schedule.gathers.items] = pipeline->newest_gather;
    for (int i = 0; i < count && dist->rank < receivers; i++)
        dist->device->ops->copy(dist->device,
                                whole + owned[i].offset - plan->buckets[bucket].offset,
                                lk_slice_of(&dist->weights, &owned[i]), owned[i].count);
    return true;
}

static int senders_in(const lk_dist *dist, int64_t round) {
    return active_ranks(dist, dist->plan.sharding.sync_once_per_step ? 0 : round);
}

static float *inbox_of(const lk_dist *dist, int64_t reduction) {
    const lk_schedule *schedule = &dist->schedule;
    return dist->inbox.data +
           reduction % schedule->inbox_slots * (dist->plan.world - 1) * schedule->inbox_stride;
}

static lk_reduction *slot_of(lk_dist *dist, int64_t reduction) {
    return &dist->pipeline.slots[reduction % dist->schedule.inbox_slots];
}

/* The same bits on any number of ranks come from here. Rank r's contribution to round k is
 * micro-batch k * world + r, so adding by round and then by rank adds by micro-batch. */
static void add_contributions(lk_dist *dist, int64_t index) {
    const lk_reduction *reduction = slot_of(dist, index);
    const lk_plan *plan = &dist->plan;
    bool continues = reduction->round > 0 && !plan->sharding.sync_once_per_step;
    bool completes = is_last_round(dist, reduction->round);
    float scale = completes ? 1.0F / (float)dist->position.micro_batches : 1.0F;
    lk_slice *owned = dist->slice_space;
    int count = lk_plan_slices(plan, reduction->bucket, dist->rank, owned);
    for (int i = 0; i < count; i++) {
        float *total = lk_slice_of(&dist->gradients, &owned[i]);
        const float **terms = dist->term_space;
        int term_count = 0;
        if (continues) terms[term_count++] = total;
        for (int sender = 0; sender < senders_in(dist, reduction->round); sender++)
            terms[term_count++] =
                sender == dist->rank
                    ? reduction->own + owned[i].offset - plan->buckets[reduction->bucket].offset
                    : inbox_of(dist, index) + owned[i].shard_offset - owned[0].shard_offset +
                          lk_inbox_offset(sender, dist->rank, dist->schedule.inbox_stride);
        dist->device->ops->sum(dist->device, total, terms, term_count, owned[i].count, scale);
        if (completes) /* while it is still in cache */
            dist->device->ops->sum_squares(dist->device, total, owned[i].count,
                                           &dist->own_summary->squares);
    }
}

static void add_what_has_arrived(lk_dist *dist) {
    lk_pipeline *pipeline = &dist->pipeline;
    while (pipeline->summed < pipeline->started &&
           lk_comm_done(dist->comm, slot_of(dist, pipeline->summed)->ticket))
        add_contributions(dist, pipeline->summed++);
}

/* Frees the oldest slot. At stage 0 its finished sums now go back to all ranks, which completes
 * the all-reduce; doing that here rather than on arrival keeps the order the same on all ranks. */
static void retire_reduction(lk_dist *dist) {
    const lk_reduction *oldest = slot_of(dist, dist->pipeline.returned++);
    if (dist->plan.sharding.stage == 0 && is_last_round(dist, oldest->round))
        lk_dist_share_bucket(dist, oldest->bucket, LK_PURPOSE_GRADIENT_GATHER, &dist->gradients);
}

/* With one exchange per step, a micro-batch's gradient first joins this rank's own total. */
static const float *accumulate_locally(lk_dist *dist, const float *fresh, int64_t bucket) {
    const lk_bucket *cut = &dist->plan.buckets[bucket];
    float *total = dist->gradients.data + cut->offset;
    const float *terms[] = {total, fresh};
    int64_t round = dist->pipeline.round;
    if (dist->rank < active_ranks(dist, round))
        dist->device->ops->sum(dist->device, total, round ? terms : terms + 1, round ? 2 : 1,
                               cut->elements, 1);
    return total;
}

/* Sends a bucket's fresh gradient to its owners. */
static bool try_reduce(lk_dist *dist, const lk_visit *visit, int64_t bucket) {
    lk_pipeline *pipeline = &dist->pipeline;
    const lk_plan *plan = &dist->plan;
    if (!model_is_past_round(dist) && dist->position.unmarked[visit->unit] > 0) return false;
    if (pipeline->started - pipeline->summed == dist->schedule.inbox_slots) return false;
    if (pipeline->started - pipeline->returned == dist->schedule.inbox_slots)
        retire_reduction(dist);

    const float *own = pool_space(dist, visit, bucket);
    if (plan->sharding.sync_once_per_step) {
        own = accumulate_locally(dist, own, bucket);
        if (!is_last_round(dist, pipeline->round)) {
            pipeline->returned = pipeline->summed = ++pipeline->started;
            return true;
        }
    }
    lk_ticket ticket = lk_coll_to_owners(
        dist->comm, lk_plan_label(plan, bucket, LK_PURPOSE_GRADIENT_REDUCE),
        lk_plan_segments(plan, bucket, dist->segment_space), senders_in(dist, pipeline->round), own,
        inbox_of(dist, pipeline->started), dist->schedule.inbox_stride * (int64_t)sizeof(float));
    *slot_of(dist, pipeline->started++) = (lk_reduction){bucket, pipeline->round, own, ticket};
    return true;
}

/* Takes one step along the schedule, if the model and the pools allow it. */
static bool try_next(lk_dist *dist) {
    lk_pipeline *pipeline = &dist->pipeline;
    if (pipeline->round == dist->position.rounds) return false;
    if (pipeline->entry == dist->schedule.length) {
        if (!model_is_past_round(dist)) return false;
        pipeline->round++;
        pipeline->entry = 0;
        pipeline->gathers_of_last_round = pipeline->newest_gather;
        return true;
    }
    const lk_visit *visit = dist->schedule.order[pipeline->entry];
    const lk_unit *unit = &dist->plan.units[visit->unit];
    if (dist->position.training || (visit->is_gather && visit->first_use <= dist->schedule.turn)) {
        int64_t bucket = unit->first_bucket + pipeline->bucket;
        if (!(visit->is_gather ? try_gather(dist, visit, bucket) : try_reduce(dist, visit, bucket)))
            return false;
        if (++pipeline->bucket < unit->bucket_count) return true;
    }
    pipeline->bucket = 0;
    pipeline->entry++;
    return true;
}

void lk_pipeline_advance(lk_dist *dist) {
    lk_comm_poll(dist->comm);
    do
        add_what_has_arrived(dist);
    while (!lk_comm_failed(dist->comm) && try_next(dist));
}

/* After an advance, whatever holds the pipeline up is the model or the oldest collective. */
static void wait_and_advance(lk_dist *dist) {
    lk_comm_wait(dist->comm, lk_comm_oldest(dist->comm));
    lk_pipeline_advance(dist);
}

void lk_pipeline_drain(lk_dist *dist) {
    lk_pipeline_advance(dist);
    while (lk_comm_oldest(dist->comm) && !lk_comm_failed(dist->comm))
        wait_and_advance(dist);
}

/* The latest gather of the unit that the model has reached. */
static const lk_visit *current_gather(const lk_dist *dist, int unit) {
    const lk_visits *gathers = &dist->schedule.gathers;
    int low = 0;
    for (int high = gathers->count; low < high;) {
        int middle = (low + high) / 2;
        if (gathers->items[middle].first_use <= dist->position.time)
            low = middle + 1;
        else
            high = middle;
    }
    while (gathers->items[low - 1].unit != unit)
        low--;
    return &gathers->items[low - 1];
}

static bool has_arrived(const lk_dist *dist, const lk_visit *visit) {
    const lk_pipeline *pipeline = &dist->pipeline;
    return pipeline->round == dist->position.round && pipeline->entry > visit->entry &&
           lk_comm_done(dist->comm, pipeline->gather_tickets[visit - dist->schedule.gathers.items]);
}

const float *lk_pipeline_weights(lk_dist *dist, int unit) {
    const lk_visit *visit = current_gather(dist, unit);
    lk_pipeline_advance(dist);
    while (!has_arrived(dist, visit) && !lk_comm_failed(dist->comm))
        wait_and_advance(dist);
    return dist->weight_pool.data + visit->pool_offset;
}

float *lk_pipeline_gradient_space(lk_dist *dist, int unit) {
    const lk_visits *reductions = &dist->schedule.reductions;
    const lk_visit *visit = &reductions->items[dist->schedule.reduction_of_unit[unit]];
    int64_t vacated_at =
        dist->position.round * reductions->buckets +
        (visit->predecessor < 0 ? 0 : reductions->items[visit->predecessor].buckets_through);
    lk_pipeline_advance(dist);
    while (dist->pipeline.summed < vacated_at && !lk_comm_failed(dist->comm))
        wait_and_advance(dist);
    return dist->gradient_pool.data + visit->pool_offset;
}

void lk_pipeline_reset(lk_dist *dist) {
    dist->pipeline = (lk_pipeline){.gather_tickets = dist->pipeline.gather_tickets};
}

void lk_pipeline_finish(lk_dist *dist) {
    lk_pipeline *pipeline = &dist->pipeline;
    dist->position.round = dist->position.rounds;
    lk_pipeline_advance(dist);
    while (!lk_comm_failed(dist->comm) &&
           (pipeline->round < dist->position.rounds || pipeline->returned < pipeline->started)) {
        if (pipeline->round == dist->position.rounds && pipeline->returned < pipeline->summed)
            retire_reduction(dist);
        else
            wait_and_advance(dist);
    }
    lk_comm_wait_all(dist->comm);
}
