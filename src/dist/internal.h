/* The state behind lk_dist, shared by the files of src/dist:
 *
 *   create.c         allocates it
 *   step.c           begins a step, and finishes its gradient sync
 *   micro_batch.c    lends tensors to the model, and holds it to the declared order
 *   pipeline.c       runs the schedule: gathers, reductions and the sums in fixed order
 *   update.c         the optimizer step and the parameter sync
 *   transfer.c       whole state to and from rank 0, a bucket at a time */
#ifndef LK_DIST_INTERNAL_H
#define LK_DIST_INTERNAL_H

#include "dist/dist.h"
#include "dist/footprint.h"

typedef enum lk_phase {
    LK_NO_WEIGHTS,
    LK_BETWEEN_STEPS,
    LK_BETWEEN_MICRO_BATCHES,
    LK_IN_MICRO_BATCH,
    LK_GRADIENTS_SYNCED
} lk_phase;

/* One float per element, for the whole flat range or for this rank's shard of it. */
typedef struct lk_flat_buffer {
    float *data;
    int64_t bytes;
    bool sharded;
} lk_flat_buffer;

static inline float *lk_slice_of(const lk_flat_buffer *buffer, const lk_slice *slice) {
    return buffer->data + (buffer->sharded ? slice->shard_offset : slice->offset);
}

typedef enum lk_gradient_state { LK_UNTOUCHED, LK_BEING_WRITTEN, LK_MARKED } lk_gradient_state;

/* Where the model is, within a step or an evaluation. */
typedef struct lk_position {
    bool training;
    int64_t micro_batches, rounds;
    int64_t round;                /* the earlier ones are over on this rank */
    int time;                     /* in the schedule; -1 before the round's first module */
    lk_gradient_state *gradients; /* [tensors] */
    int *unmarked;                /* [units]: tensors whose gradient is still to come */
    bool *held;                   /* [tensors]: weights lent out */
    int held_count;
} lk_position;

/* A reduction that has started and whose contributions are still to be added. */
typedef struct lk_reduction {
    int64_t bucket, round;
    const float *own; /* this rank's contribution to the bucket */
    lk_ticket ticket;
} lk_reduction;

/* How far the schedule has got, which is never ahead of the model and may be rounds behind. */
typedef struct lk_pipeline {
    int64_t round;
    int entry;                 /* in the schedule's order */
    int64_t bucket;            /* within that entry's unit */
    lk_ticket *gather_tickets; /* [gathers] */
    lk_ticket newest_gather, gathers_of_last_round;
    lk_reduction slots[LK_MAX_INBOX_SLOTS]; /* reduction k is in slot k % inbox_slots */
    int64_t started, summed, returned;      /* reductions of this step */
} lk_pipeline;

typedef struct lk_param_sync {
    int64_t next_bucket; /* the first whose gather has not started */
    lk_ticket *tickets;  /* [units] */
} lk_param_sync;

struct lk_dist {
    lk_arena arena;
    lk_comm *comm;
    int rank;
    lk_device *device;
    bool owns_device;
    lk_dist_config config;
    lk_plan plan;
    lk_schedule schedule;

    lk_flat_buffer weights, gradients, states[LK_MAX_STATES];
    lk_flat_buffer gradient_pool, inbox, weight_pool;
    int state_count;
    int64_t *update_counts; /* [tensors] */

    lk_phase phase;
    lk_position position;
    lk_pipeline pipeline;
    lk_param_sync param_sync;
    lk_rank_summary *own_summary;
    char *summaries; /* [world], each lk_rank_summary_bytes long; own_summary is one of them */
    uint64_t raised_flags;
    lk_step_summary summary;
    bool gradients_gathered;

    lk_segment *segment_space; /* [most_segments] */
    lk_slice *slice_space;     /* [most_segments] */
    const float **term_space;  /* [world + 1] */
};

/* LK_MISUSE unless the dist is in `phase`, or the communicator's failure. */
lk_status lk_dist_expect(const lk_dist *dist, lk_phase phase, const char *call);

/* LK_MISUSE if any weights are still lent out. */
lk_status lk_dist_expect_released(const lk_dist *dist, const char *call);

void lk_position_begin_round(lk_dist *dist, int64_t round);

/* Starts gathering a bucket of an unsharded buffer, in place, from its owners to all ranks. */
lk_ticket lk_dist_share_bucket(lk_dist *dist, int64_t bucket, lk_purpose purpose,
                               const lk_flat_buffer *buffer);

void lk_pipeline_reset(lk_dist *dist);
/* Starts and adds all that it can without waiting. */
void lk_pipeline_advance(lk_dist *dist);
/* Advances, and waits until nothing is in flight. */
void lk_pipeline_drain(lk_dist *dist);
/* These wait until the unit is usable at the model's position, and give its start. */
const float *lk_pipeline_weights(lk_dist *dist, int unit);
float *lk_pipeline_gradient_space(lk_dist *dist, int unit);
/* Runs the rest of the step's schedule, idle rounds included. */
void lk_pipeline_finish(lk_dist *dist);

/* Waits for the unit's updated weights, below stage 3. */
void lk_param_sync_wait(lk_dist *dist, int unit);

static inline bool lk_tensor_was_used(const lk_dist *dist, int tensor) {
    return dist->own_summary->used[tensor / 64] >> (tensor % 64) & 1;
}

#endif
