/* For tests that run under mpiexec, on emulated GPUs. */
#ifndef LK_TESTS_GPU_RANKS_H
#define LK_TESTS_GPU_RANKS_H

#include "comm/collectives.h"
#include "emulated_nccl.h"
#include "support/support.h"

typedef struct gpu_rank {
    lk_comm *comm; /* all ranks */
    lk_device *device;
    int rank, world;
} gpu_rank;

/* Group set-up and tear-down. */
int start_mpi(void **state);
int stop_mpi(void **state);

/* A new communicator and this rank's own GPU, not yet attached. */
gpu_rank join_ranks(void);
/* Detaches too. */
void leave_ranks(gpu_rank *self);

void *on_gpu(const gpu_rank *self, int64_t bytes);

#endif
