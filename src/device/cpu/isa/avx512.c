/* The kernels for x86-64 with AVX-512F. portable.c defines the primitives. */
#if defined(LK_EMULATE_AVX512)
#include "device/emulated_avx512.h" /* in tests/ */
#else
#include <immintrin.h>
#endif

#include "device/cpu/isa/x86.h"

#define KERNELS lk_avx512_kernels
#define KERNELS_NAME "avx512"

enum { LANES = 16, TILE_VECTORS = 4 };

typedef __m512 vec;

static inline uint16_t first_lanes(int count) {
    return (uint16_t)((1U << count) - 1);
}

static inline vec vec_all(float x) {
    return _mm512_set1_ps(x);
}
static inline vec vec_load(const float *from) {
    return _mm512_loadu_ps(from);
}
static inline void vec_store(float *to, vec x) {
    _mm512_storeu_ps(to, x);
}
static inline vec vec_load_first(const float *from, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
static inline void vec_store_first(float *to, vec x, int count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), x);
}
static inline vec vec_add(vec a, vec b) {
    return _mm512_add_ps(a, b);
}
static inline vec vec_subtract(vec a, vec b) {
    return _mm512_sub_ps(a, b);
}
static inline vec vec_multiply(vec a, vec b) {
    return _mm512_mul_ps(a, b);
}
static inline vec vec_divide(vec a, vec b) {
    return _mm512_div_ps(a, b);
}
static inline vec vec_sqrt(vec x) {
    return _mm512_sqrt_ps(x);
}
static inline vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}
static inline vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}
static inline vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}
static inline vec vec_low_bits_to_exponent(vec x) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23));
}
static inline __m256 upper_half(vec x) {
    return _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(x), 1));
}
static inline float vec_total(vec x) {
    return total_of_eight(_mm256_add_ps(_mm512_castps512_ps256(x), upper_half(x)));
}
static inline void store_interleaved(float *to, const vec six[6]) {
    __m256 lower[6], upper[6];
    for (int i = 0; i < 6; i++) {
        lower[i] = _mm512_castps512_ps256(six[i]);
        upper[i] = upper_half(six[i]);
    }
    interleave_eight_lanes(to, lower);
    interleave_eight_lanes(to + 48, upper);
}

#include "device/cpu/kernels/table.h"
