/* The shard plan: a pure function of the tensor table, world size and sharding. It says where each
 * tensor lies, how tensors form buckets, and who owns what. Nothing else computes an offset.
 *
 * All tensors lie in one flat range, each padded to whole blocks, the trainable ones first so that
 * gradients and optimizer state use the same offsets in shorter buffers. A rank's shard is the
 * parts it owns, end to end in the same order. Sizes and offsets are in elements. */
#ifndef LK_DIST_PLAN_H
#define LK_DIST_PLAN_H

#include "comm/collectives.h"
#include "lockstep/dist.h"

enum { LK_EVERY_RANK = -1, LK_MAX_BUCKETS = 1 << 22 };

typedef struct lk_placement {
    int64_t offset, elements;
    int unit;
    int owner;            /* in the tensor layout */
    int64_t shard_offset; /* in the tensor layout */
} lk_placement;

/* What must be contiguous in memory: one bucket of whole tensors, or one tensor's buckets. */
typedef struct lk_unit {
    int first_tensor, tensor_count;
    int64_t first_bucket, bucket_count;
    int64_t offset, elements;
    bool frozen;
} lk_unit;

/* What travels in one collective. */
typedef struct lk_bucket {
    int unit;
    int64_t offset, elements;
} lk_bucket;

typedef struct lk_plan {
    lk_tensor_table table;
    lk_sharding sharding; /* with the bucket size settled */
    int world;
    lk_placement *tensors;
    lk_unit *units;     /* in table order */
    lk_bucket *buckets; /* in table order */
    int unit_count;
    int64_t bucket_count;
    int64_t elements, trainable_elements;
    int64_t largest_bucket;
    int most_segments; /* of a bucket; also a bound on its slices */
} lk_plan;

/* `table` comes from lk_table_copy and must outlive the plan, which lives in `arena`. */
lk_status lk_plan_create(lk_arena *arena, const lk_tensor_table *table, const lk_sharding *sharding,
                         int world, lk_plan *plan);

/* A bucket's segments, in bytes from its start. `space` has room for most_segments. */
lk_segments lk_plan_segments(const lk_plan *plan, int64_t bucket, lk_segment *space);

lk_label lk_plan_label(const lk_plan *plan, int64_t bucket, lk_purpose purpose);

/* Elements [first, first + count) of a tensor, without padding; `first` is a multiple of a block.
 */
typedef struct lk_slice {
    int tensor;
    int64_t first, count;
    int64_t offset;       /* in the flat range */
    int64_t shard_offset; /* in the owner's shard */
} lk_slice;

/* The parts of a bucket that `rank` owns, in order, or all of it for LK_EVERY_RANK. */
int lk_plan_slices(const lk_plan *plan, int64_t bucket, int rank, lk_slice *slices);

/* With padding. */
int64_t lk_plan_owned_of_unit(const lk_plan *plan, int unit, int rank);
int64_t lk_plan_shard_elements(const lk_plan *plan, int rank, bool trainable_only);

/* The most that any rank owns of any trainable bucket. */
int64_t lk_plan_largest_share(const lk_plan *plan);

#endif
