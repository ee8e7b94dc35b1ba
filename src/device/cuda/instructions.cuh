/* All the inline PTX, one instruction a function. Each needs sm_80 at most. */
#ifndef LK_DEVICE_CUDA_INSTRUCTIONS_CUH
#define LK_DEVICE_CUDA_INSTRUCTIONS_CUH

#include <stdint.h>

static __device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* In one instruction, aligned to their size. Given a struct or a uint4, nvcc may split the store.
 */
template <int WORDS>
static __device__ __forceinline__ void store_words(void *global, const uint32_t (&words)[WORDS]) {
    static_assert(WORDS == 2 || WORDS == 4);
    size_t to = __cvta_generic_to_global(global);
    if constexpr (WORDS == 4)
        asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                     :
                     : "l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                     : "memory");
    else
        asm volatile("st.global.v2.b32 [%0], {%1, %2};"
                     :
                     : "l"(to), "r"(words[0]), "r"(words[1])
                     : "memory");
}

/* Starts to copy 8 or 16 bytes, aligned to their size. Unless `wanted`, it reads nothing and writes
 * zeros. */
template <int BYTES>
static __device__ __forceinline__ void copy_async(void *shared, const void *global, bool wanted) {
    uint32_t to = shared_address(shared), read = wanted ? BYTES : 0;
    size_t from = __cvta_generic_to_global(global);
    if constexpr (BYTES == 16) /* only this size can bypass the L1 cache */
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(to), "l"(from), "r"(read)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;"
                     :
                     : "r"(to), "l"(from), "r"(read)
                     : "memory");
}

/* For this thread's own copies. Other threads see them after a barrier. */
static __device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_all;" : : : "memory");
}

/* The warp loads four 8 x 8 matrices of bf16 from shared memory. Lane 8m + r names row r of matrix
 * m, and lane 4r + c receives elements 2c and 2c + 1 of row r of each. */
static __device__ __forceinline__ void load_matrices(uint32_t (&to)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* Likewise, but lane 4r + c receives element r of rows 2c and 2c + 1. */
static __device__ __forceinline__ void load_matrices_transposed(uint32_t (&to)[4],
                                                                const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* The warp adds a [16, 16] times b [16, 8] to sum [16, 8]. Lane 4r + c holds
 *   a:   rows r, r + 8, r, r + 8 at the pairs of columns from 2c, 2c, 2c + 8, 2c + 8
 *   b:   column r at the pairs of rows from 2c and 2c + 8
 *   sum: columns 2c and 2c + 1 of row r, then of row r + 8 */
static __device__ __forceinline__ void multiply_add(float (&sum)[4], const uint32_t (&a)[4],
                                                    uint32_t b0, uint32_t b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* Two bf16, rounded as lk_narrow does, except that NaN becomes 0x7fff. */
static __device__ __forceinline__ uint32_t narrow_pair(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

/* Within 2 units in the last place; 0 where the result would be subnormal. */
static __device__ __forceinline__ float quick_exp2(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

#endif
