/* The CUDA runtime's errors as statuses, for both carriers. */
#ifndef LK_COMM_CUDA_RUNTIME_H
#define LK_COMM_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#include "base/status.h"

static inline lk_status lk_runtime_status(cudaError_t error, const char *call) {
    if (error == cudaSuccess) return lk_ok();
    return lk_fail(error == cudaErrorMemoryAllocation ? LK_NO_MEMORY : LK_COMM_FAILED,
                   "%s failed: %s", call, cudaGetErrorString(error));
}

static inline lk_status lk_event_create(cudaEvent_t *event, unsigned flags) {
    return lk_runtime_status(cudaEventCreateWithFlags(event, flags), "cudaEventCreateWithFlags");
}

/* Accepts NULL. */
static inline void lk_event_destroy(cudaEvent_t event) {
    if (event) cudaEventDestroy(event);
}

static inline lk_status lk_event_record(cudaEvent_t event, cudaStream_t stream) {
    return lk_runtime_status(cudaEventRecord(event, stream), "cudaEventRecord");
}

static inline lk_status lk_event_query(cudaEvent_t event, bool *reached) {
    cudaError_t error = cudaEventQuery(event);
    *reached = error == cudaSuccess;
    return lk_runtime_status(error == cudaErrorNotReady ? cudaSuccess : error, "cudaEventQuery");
}

/* Its work goes before the computation's, so that no other rank waits behind a long kernel. */
static inline lk_status lk_urgent_stream_create(cudaStream_t *stream) {
    int least = 0;
    int greatest = 0;
    LK_TRY(lk_runtime_status(cudaDeviceGetStreamPriorityRange(&least, &greatest),
                             "cudaDeviceGetStreamPriorityRange"));
    return lk_runtime_status(cudaStreamCreateWithPriority(stream, cudaStreamNonBlocking, greatest),
                             "cudaStreamCreateWithPriority");
}

#endif
