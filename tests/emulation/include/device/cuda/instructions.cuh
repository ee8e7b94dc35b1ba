/* Takes the place of src/device/cuda/instructions.cuh, by coming first on the include path. */
#ifndef LK_DEVICE_CUDA_INSTRUCTIONS_CUH
#define LK_DEVICE_CUDA_INSTRUCTIONS_CUH

#include <cuda_runtime.h>
#include <float.h>

template <int WORDS> void store_words(void *global, const uint32_t (&words)[WORDS]) {
    struct alignas(sizeof words) vector {
        uint32_t words[WORDS];
    };
    for (int i = 0; i < WORDS; i++)
        static_cast<vector *>(global)->words[i] = words[i];
}

template <int BYTES> void copy_async(void *shared, const void *global, bool wanted) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16, "the sizes of cp.async");
    emulated_copy_async(shared, global, BYTES, wanted ? BYTES : 0);
}

inline void wait_for_copies() {
    emulated_wait_for_copies();
}

inline void load_matrices(uint32_t (&to)[4], const void *row, int line = __builtin_LINE()) {
    emulated_load_matrices(to, row, false, line);
}

inline void load_matrices_transposed(uint32_t (&to)[4], const void *row,
                                     int line = __builtin_LINE()) {
    emulated_load_matrices(to, row, true, line);
}

inline void multiply_add(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                         int line = __builtin_LINE()) {
    const uint32_t b[2] = {b0, b1};
    emulated_multiply_add(sum, a, b, line);
}

/* cvt.rn.bf16x2.f32 */
inline uint32_t narrow_pair(float low, float high) {
    auto rounded = [](float value) -> uint32_t {
        uint32_t upper = __float_as_uint(value) >> 16, rest = __float_as_uint(value) & 0xffff;
        return isnan(value) ? 0x7fff : upper + (rest > 0x8000 || (rest == 0x8000 && (upper & 1)));
    };
    return rounded(high) << 16 | rounded(low);
}

/* ex2.approx.ftz.f32 */
inline float quick_exp2(float x) {
    float power = exp2f(x);
    return power < FLT_MIN ? 0 : power;
}

#endif
