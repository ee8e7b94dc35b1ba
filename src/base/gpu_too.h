/* Marks an inline function that CUDA kernels call too, so that both sides have one definition. */
#ifndef LK_BASE_GPU_TOO_H
#define LK_BASE_GPU_TOO_H

#ifdef __CUDACC__
#define LK_GPU_TOO __host__ __device__
#else
#define LK_GPU_TOO
#endif

#endif
