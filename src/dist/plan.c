#include "dist/plan.h"

#include <inttypes.h>

#include "base/integers.h"
#include "base/tensor_table.h"
#include "device/operations.h"

static int64_t padded(const lk_placement *tensor) {
    return lk_round_up(tensor->elements, LK_BLOCK);
}

/* Enough buckets to overlap and small enough to stay in cache, but not so small that a rank's
 * segment is all latency. */
static int64_t default_bucket_bytes(const lk_tensor_table *table, int world) {
    int64_t share = lk_table_elements(table) * (int64_t)sizeof(float) / 32;
    int64_t most = lk_max(4 << 20, (int64_t)world << 16);
    return lk_max(64 << 10, lk_min(share, most));
}

/* A unit that stays alive for a tied tensor, or is gathered once where the others are gathered
 * twice, should not take bystanders along. So units end where the pattern of use changes. */
static lk_status classify_uses(lk_arena *arena, const lk_tensor_table *table, int **patterns) {
    enum { LOOKUP = 1, LAST_MODULE = 2, FROZEN = 4, ONE_USE = 8 };
    int *pattern = lk_arena_allocate(arena, table->tensor_count, sizeof *pattern);
    if (!pattern) return lk_out_of_memory();
    for (int m = 0; m < table->module_count; m++) {
        const lk_module_spec *module = &table->modules[m];
        for (int k = 0; k < module->tensor_count; k++) {
            int tensor = module->tensors[k];
            pattern[tensor] += ONE_USE;
            pattern[tensor] |= (module->lookup ? LOOKUP : 0) |
                               (m == table->module_count - 1 ? LAST_MODULE : 0) |
                               (table->tensors[tensor].frozen ? FROZEN : 0);
        }
    }
    *patterns = pattern;
    return lk_ok();
}

static void form_units(lk_plan *plan, const int *patterns, int64_t bucket_elements) {
    lk_unit *unit = NULL;
    for (int t = 0; t < plan->table.tensor_count; t++) {
        lk_placement *tensor = &plan->tensors[t];
        tensor->elements = lk_tensor_elements(&plan->table.tensors[t]);
        if (!unit || patterns[t] != patterns[t - 1] ||
            unit->elements + padded(tensor) > bucket_elements) {
            unit = &plan->units[plan->unit_count++];
            *unit = (lk_unit){.first_tensor = t,
                              .first_bucket = plan->bucket_count,
                              .frozen = plan->table.tensors[t].frozen};
        }
        tensor->unit = plan->unit_count - 1;
        unit->tensor_count++;
        unit->elements += padded(tensor);
        unit->bucket_count = lk_divide_up(unit->elements, bucket_elements);
        plan->bucket_count = unit->first_bucket + unit->bucket_count;
        plan->most_segments = (int)lk_max(plan->most_segments, unit->tensor_count);
    }
}

/* `shard_ends` is [world]: how much each rank owns so far in the tensor layout. */
static void place_units(lk_plan *plan, bool frozen, int64_t *shard_ends) {
    for (int u = 0; u < plan->unit_count; u++) {
        lk_unit *unit = &plan->units[u];
        if (unit->frozen != frozen) continue;
        unit->offset = plan->elements;
        for (int t = unit->first_tensor; t < unit->first_tensor + unit->tensor_count; t++) {
            lk_placement *tensor = &plan->tensors[t];
            tensor->offset = plan->elements;
            tensor->shard_offset = shard_ends[tensor->owner];
            plan->elements += padded(tensor);
            shard_ends[tensor->owner] += padded(tensor);
        }
        int64_t blocks = unit->elements / LK_BLOCK;
        int64_t offset = unit->offset;
        for (int64_t k = 0; k < unit->bucket_count; k++) {
            int64_t elements =
                (blocks / unit->bucket_count + (k < blocks % unit->bucket_count)) * LK_BLOCK;
            plan->buckets[unit->first_bucket + k] = (lk_bucket){u, offset, elements};
            plan->largest_bucket = lk_max(plan->largest_bucket, elements);
            offset += elements;
        }
    }
}

static lk_status check_sharding(const lk_sharding *sharding) {
    if (sharding->stage < 0 || sharding->stage > 3)
        return lk_fail(LK_BAD_INPUT, "the stage is %d, but must be 0 to 3", sharding->stage);
    if (sharding->layout != LK_LAYOUT_RANGE && sharding->layout != LK_LAYOUT_TENSOR)
        return lk_fail(LK_BAD_INPUT, "there is no layout %d", (int)sharding->layout);
    if (sharding->bucket_bytes < 0) return lk_fail(LK_BAD_INPUT, "the bucket size is negative");
    if (sharding->sync_once_per_step && sharding->stage > 1)
        return lk_fail(LK_BAD_INPUT, "syncing once per step needs the full gradient buffer of "
                                     "stage 0 or 1");
    return lk_ok();
}

lk_status lk_plan_create(lk_arena *arena, const lk_tensor_table *table, const lk_sharding *sharding,
                         int world, lk_plan *plan) {
    LK_TRY(check_sharding(sharding));
    *plan = (lk_plan){.table = *table, .sharding = *sharding, .world = world};
    plan->most_segments = world;
    if (!sharding->bucket_bytes) plan->sharding.bucket_bytes = default_bucket_bytes(table, world);
    int64_t bucket_blocks = plan->sharding.bucket_bytes / (int64_t)sizeof(float) / LK_BLOCK;

    int *patterns = NULL;
    LK_TRY(classify_uses(arena, table, &patterns));
    plan->tensors = lk_arena_allocate(arena, table->tensor_count, sizeof *plan->tensors);
    plan->units = lk_arena_allocate(arena, table->tensor_count, sizeof *plan->units);
    int *group_sizes = lk_arena_allocate(arena, LK_MAX_TENSORS, sizeof *group_sizes);
    int64_t *shard_ends = lk_arena_allocate(arena, world, sizeof *shard_ends);
    if (!plan->tensors || !plan->units || !group_sizes || !shard_ends) return lk_out_of_memory();

    form_units(plan, patterns, lk_max(1, bucket_blocks) * LK_BLOCK);
    if (plan->bucket_count > LK_MAX_BUCKETS)
        return lk_fail(LK_BAD_INPUT,
                       "buckets of %" PRId64 " bytes would number %" PRId64
                       ", and the limit is %d; use larger buckets",
                       plan->sharding.bucket_bytes, plan->bucket_count, LK_MAX_BUCKETS);
    plan->buckets = lk_arena_allocate(arena, plan->bucket_count, sizeof *plan->buckets);
    if (!plan->buckets) return lk_out_of_memory();
    for (int t = 0; t < table->tensor_count; t++)
        plan->tensors[t].owner = group_sizes[table->tensors[t].group]++ % world;
    place_units(plan, false, shard_ends);
    plan->trainable_elements = plan->elements;
    place_units(plan, true, shard_ends);
    return lk_ok();
}

/* In the range layout, blocks that do not divide among the ranks go to those whose turn it is,
 * and the turn carries on from bucket to bucket. So at any bucket boundary a rank owns what it
 * would if single blocks were dealt out like cards, and shards differ by one block at most. */
static int64_t range_owned_before(const lk_plan *plan, int64_t boundary, int rank) {
    return (boundary / LK_BLOCK + plan->world - 1 - rank) / plan->world * LK_BLOCK;
}

typedef struct range {
    int64_t begin, end; /* in the flat range */
} range;

static range owned_range(const lk_plan *plan, const lk_bucket *bucket, int rank) {
    int64_t blocks = bucket->elements / LK_BLOCK;
    int64_t even = blocks / plan->world;
    int64_t extra = blocks % plan->world;
    int64_t turn = (rank + plan->world - bucket->offset / LK_BLOCK % plan->world) % plan->world;
    int64_t begin = bucket->offset + (turn * even + lk_min(turn, extra)) * LK_BLOCK;
    return (range){begin, begin + (even + (turn < extra)) * LK_BLOCK};
}

static range intersect(range a, int64_t offset, int64_t elements) {
    return (range){lk_max(a.begin, offset), lk_min(a.end, offset + elements)};
}

lk_segments lk_plan_segments(const lk_plan *plan, int64_t bucket, lk_segment *space) {
    const lk_bucket *cut = &plan->buckets[bucket];
    const lk_unit *unit = &plan->units[cut->unit];
    bool by_tensor = plan->sharding.layout == LK_LAYOUT_TENSOR;
    range whole = {cut->offset, cut->offset + cut->elements};
    int count = 0;
    for (int k = 0; k < (by_tensor ? unit->tensor_count : plan->world); k++) {
        const lk_placement *tensor = by_tensor ? &plan->tensors[unit->first_tensor + k] : NULL;
        range part =
            tensor ? intersect(whole, tensor->offset, padded(tensor)) : owned_range(plan, cut, k);
        if (part.begin < part.end)
            space[count++] = (lk_segment){tensor ? tensor->owner : k,
                                          (part.begin - whole.begin) * (int64_t)sizeof(float),
                                          (part.end - part.begin) * (int64_t)sizeof(float)};
    }
    return (lk_segments){space, count};
}

lk_label lk_plan_label(const lk_plan *plan, int64_t bucket, lk_purpose purpose) {
    const lk_unit *unit = &plan->units[plan->buckets[bucket].unit];
    return (lk_label){purpose, bucket, unit->first_tensor, unit->tensor_count};
}

int lk_plan_slices(const lk_plan *plan, int64_t bucket, int rank, lk_slice *slices) {
    const lk_bucket *cut = &plan->buckets[bucket];
    const lk_unit *unit = &plan->units[cut->unit];
    bool by_range = rank != LK_EVERY_RANK && plan->sharding.layout == LK_LAYOUT_RANGE;
    range owned =
        by_range ? owned_range(plan, cut, rank) : (range){cut->offset, cut->offset + cut->elements};
    int count = 0;
    for (int t = unit->first_tensor; t < unit->first_tensor + unit->tensor_count; t++) {
        const lk_placement *tensor = &plan->tensors[t];
        range part = intersect(owned, tensor->offset, tensor->elements);
        if (part.begin >= part.end) continue;
        if (!by_range && rank != LK_EVERY_RANK && rank != tensor->owner) continue;
        int64_t first = part.begin - tensor->offset;
        int64_t shard_offset =
            by_range ? range_owned_before(plan, cut->offset, rank) + part.begin - owned.begin
                     : tensor->shard_offset + first;
        slices[count++] = (lk_slice){t, first, part.end - part.begin, part.begin, shard_offset};
    }
    return count;
}

int64_t lk_plan_owned_of_unit(const lk_plan *plan, int unit, int rank) {
    const lk_unit *cut = &plan->units[unit];
    if (plan->sharding.layout == LK_LAYOUT_RANGE)
        return range_owned_before(plan, cut->offset + cut->elements, rank) -
               range_owned_before(plan, cut->offset, rank);
    int64_t owned = 0;
    for (int t = cut->first_tensor; t < cut->first_tensor + cut->tensor_count; t++)
        if (plan->tensors[t].owner == rank) owned += padded(&plan->tensors[t]);
    return owned;
}

int64_t lk_plan_shard_elements(const lk_plan *plan, int rank, bool trainable_only) {
    int64_t owned = 0;
    for (int u = 0; u < plan->unit_count; u++)
        if (!trainable_only || !plan->units[u].frozen)
            owned += lk_plan_owned_of_unit(plan, u, rank);
    return owned;
}

int64_t lk_plan_largest_share(const lk_plan *plan) {
    int64_t largest = 0;
    for (int u = 0; u < plan->unit_count; u++)
        if (!plan->units[u].frozen) /* a unit's first bucket is its largest */
            largest = lk_max(largest, plan->buckets[plan->units[u].first_bucket].elements);
    if (plan->sharding.layout == LK_LAYOUT_TENSOR) return largest;
    return lk_divide_up(largest / LK_BLOCK, plan->world) * LK_BLOCK;
}
