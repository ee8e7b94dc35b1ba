/* The ranks of a job, and the ledger of what they send each other.
 *
 * A call marked collective must be made by every rank, in the same order. Use an lk_comm from one
 * thread. Once a call has returned LK_COMM_FAILED, the only useful one left is lk_comm_abort. */
#ifndef LOCKSTEP_COMM_H
#define LOCKSTEP_COMM_H

#include <stdint.h>

#include "lockstep/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lk_comm lk_comm;

/* Collective. Joins the job if mpirun or srun started this process, or if MPI is already running;
 * otherwise this is the only rank and MPI is left alone. MPI is finalized by lk_comm_destroy only
 * if it was initialized here. To pass a communicator of your own, see lockstep/mpi.h. */
lk_status lk_comm_join(lk_comm **comm);

/* Collective. Accepts NULL. */
void lk_comm_destroy(lk_comm *comm);

/* Ends every process of the job, as MPI_Abort on MPI_COMM_WORLD does. Without MPI it returns. */
void lk_comm_abort(lk_comm *comm, int exit_status);

int lk_comm_rank(const lk_comm *comm);
int lk_comm_world_size(const lk_comm *comm);

/* A wait fails within this time unless a message arrives or another rank is known to be working.
 * A rank shows that it is working by calling into the library. The default is 300 seconds. Time in
 * which this process is stopped hardly counts, so a job may be suspended as a whole. */
void lk_comm_set_timeout(lk_comm *comm, double seconds);

/* Longer transfers are split. The same on all ranks; the default and the most is 1 GiB. */
void lk_comm_set_message_limit(lk_comm *comm, int64_t bytes);

/* Collectives that this rank has started and not yet seen complete. */
int64_t lk_comm_in_flight(const lk_comm *comm);

typedef enum lk_purpose {
    LK_PURPOSE_CONTROL,         /* options, tables and agreement on errors */
    LK_PURPOSE_TOKENS,          /* a step's samples, from rank 0 */
    LK_PURPOSE_GRADIENT_REDUCE, /* a bucket's gradients, to their owners */
    LK_PURPOSE_GRADIENT_GATHER, /* a bucket's averaged gradients, from their owners */
    LK_PURPOSE_SUMMARY,         /* a step's loss, gradient norm and flags */
    LK_PURPOSE_WEIGHT_GATHER,   /* a bucket's weights, from their owners */
    LK_PURPOSE_OUTER_REDUCE,    /* local steps: the workers' weights, to their owners */
    LK_PURPOSE_OUTER_GATHER,    /* local steps: the weights after the outer step */
    LK_PURPOSE_EVALUATION,      /* tokens, weights and losses of forward-only passes */
    LK_PURPOSE_LOAD,            /* initial or saved state, from rank 0 */
    LK_PURPOSE_SAVE,            /* state, to rank 0 */
    LK_PURPOSE_COUNT
} lk_purpose;

/* Such as "gradient_reduce". */
const char *lk_purpose_name(lk_purpose purpose);

/* One collective, as one rank saw it. Bytes are payload; times are CLOCK_MONOTONIC seconds. */
typedef struct lk_ledger_entry {
    lk_purpose purpose;
    int first_tensor, tensor_count; /* the tensors of the bucket, if there is one */
    int64_t bucket;                 /* or -1 */
    int64_t step;                   /* as last set by lk_comm_set_step */
    int64_t bytes_sent, bytes_received;
    double start, end;
    double waited; /* the part of that time in which this rank was blocked on it */
} lk_ledger_entry;

/* The step that the collectives started from now on are booked to. */
void lk_comm_set_step(lk_comm *comm, int64_t step);

/* `record` is called as each collective completes, and must not call the library. */
void lk_comm_set_ledger(lk_comm *comm, void (*record)(void *context, const lk_ledger_entry *),
                        void *context);

typedef struct lk_traffic {
    int64_t collectives, bytes_sent; /* counted when a collective starts */
    double hidden_seconds;           /* in flight while this rank did other work */
    double exposed_seconds;          /* blocked, which includes waiting for a slower rank */
} lk_traffic;

/* This rank's totals so far for one purpose, or for all with LK_PURPOSE_COUNT. */
lk_traffic lk_comm_traffic(const lk_comm *comm, lk_purpose purpose);

#ifdef __cplusplus
}
#endif
#endif
