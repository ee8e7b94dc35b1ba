/* The kernels for x86-64 with AVX2 and FMA. portable.c defines the primitives. */
#include <immintrin.h>

#include "device/cpu/isa/x86.h"

#define KERNELS lk_avx2_kernels
#define KERNELS_NAME "avx2"

enum { LANES = 8, TILE_VECTORS = 2 };

typedef __m256 vec;

static inline __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline vec vec_all(float x) {
    return _mm256_set1_ps(x);
}
static inline vec vec_load(const float *from) {
    return _mm256_loadu_ps(from);
}
static inline void vec_store(float *to, vec x) {
    _mm256_storeu_ps(to, x);
}
static inline vec vec_load_first(const float *from, int count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}
/* AMD processors take longer over a masked store than over these pieces. */
static inline void vec_store_first(float *to, vec x, int count) {
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(x, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1) _mm_store_ss(to + (count & 6), rest);
}
static inline vec vec_add(vec a, vec b) {
    return _mm256_add_ps(a, b);
}
static inline vec vec_subtract(vec a, vec b) {
    return _mm256_sub_ps(a, b);
}
static inline vec vec_multiply(vec a, vec b) {
    return _mm256_mul_ps(a, b);
}
static inline vec vec_divide(vec a, vec b) {
    return _mm256_div_ps(a, b);
}
static inline vec vec_sqrt(vec x) {
    return _mm256_sqrt_ps(x);
}
static inline vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}
static inline vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}
static inline vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}
static inline vec vec_low_bits_to_exponent(vec x) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}
static inline float vec_total(vec x) {
    return total_of_eight(x);
}
static inline void store_interleaved(float *to, const vec six[6]) {
    interleave_eight_lanes(to, six);
}

#include "device/cpu/kernels/table.h"
