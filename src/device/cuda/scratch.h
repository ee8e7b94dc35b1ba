/* The sizes of the device's own memory. One operation runs at a time, so all share one scratch. */
#ifndef LK_DEVICE_CUDA_SCRATCH_H
#define LK_DEVICE_CUDA_SCRATCH_H

#include "device/device.h"

enum {
    LK_GPU_BLAS_WORKSPACE = 32 << 20, /* bytes; what NVIDIA recommends for sm_90 */
    LK_GPU_MOST_JOINED = 8 << 20,     /* weights of a linear operation whose parts run as one */
    LK_GPU_NORM_BANDS = 1024,         /* the most partial sums of a gain's gradient */
    LK_GPU_BIAS_BANDS = 32            /* and of a linear bias's */
};

/* Without cuBLAS's workspace. */
int64_t lk_gpu_scratch_bytes(const lk_device_limits *limits);

/* Between rows of logits. Tensor cores want each on 16 bytes, whatever the vocabulary. */
int64_t lk_gpu_logit_stride(int64_t vocabulary);

/* The most rows whose logits the head holds at once. */
int64_t lk_gpu_head_rows(int64_t vocabulary, lk_number_type type);

#endif
