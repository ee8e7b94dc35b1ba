/* What a kernel's thread calls in the emulated runtime. A `line` tells one barrier or warp
 * operation from another, since all threads that take part must come to the same one. */
#ifndef LK_TESTS_EMULATION_EMULATED_KERNELS_H
#define LK_TESTS_EMULATION_EMULATED_KERNELS_H

#include <stdbool.h>
#include <stdint.h>

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct emulated_triple {
    unsigned x, y, z;
} emulated_triple;

/* Every thread calls body(closure), on a copy of the closure that is made now. */
cudaError_t emulated_launch(emulated_triple grid, emulated_triple size, cudaStream_t stream,
                            void (*body)(const void *closure), const void *closure, size_t bytes);

/* Constant as far as one thread can tell. */
__attribute__((const)) unsigned emulated_thread_index(int axis);
__attribute__((const)) unsigned emulated_block_index(int axis);
extern emulated_triple blockDim, gridDim;

void emulated_block_barrier(int line);
void emulated_warp_barrier(unsigned mask, int line);
uint64_t emulated_shuffle_xor(unsigned mask, uint64_t value, int distance, int line);
unsigned emulated_ballot(unsigned mask, bool vote, int line);
unsigned long long emulated_atomic_add(unsigned long long *total, unsigned long long term);

/* ldmatrix.m8n8.x4.b16 */
void emulated_load_matrices(uint32_t to[4], const void *row, bool transposed, int line);
/* mma.m16n8k16.row.col.f32.bf16.bf16.f32 */
void emulated_multiply_add(float sum[4], const uint32_t a[4], const uint32_t b[2], int line);
/* cp.async and cp.async.wait_all */
void emulated_copy_async(void *shared, const void *global, int bytes, int source_bytes);
void emulated_wait_for_copies(void);

#ifdef __cplusplus
}
#endif

#endif
