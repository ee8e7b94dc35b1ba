/* What the kernels build from an instruction set's primitives: tails, reductions and exp. */
#ifndef LK_DEVICE_CPU_KERNELS_VECTOR_H
#define LK_DEVICE_CPU_KERNELS_VECTOR_H

#include <math.h>

#include "base/integers.h"
#include "device/cpu/kernels.h"

/* SPECIALIZED is for functions whose constant arguments must shape their loops. Only sanitized
 * builds of some instruction sets define LK_COMPACT_KERNELS, which changes nothing but speed. */
#if defined(LK_COMPACT_KERNELS)
#define SPECIALIZED static inline
#define UNROLL_FULLY
#elif defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed" /* the counts are unknown before inlining */
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLL_FULLY _Pragma("clang loop unroll(full)")
#else
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLL_FULLY _Pragma("GCC unroll 24")
#endif

/* A loop over registers, whose count is constant after inlining. */
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define UNROLLED(i, count) UNROLL_FULLY for (int i = 0; i < (count); i++)

static inline vec vec_lane_numbers(void) {
    static const float numbers[LK_LINE] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_load(numbers);
}

/* The vector at index `at` of an array that stops at `end`, with zeros past the end. A tail thus
 * takes the same arithmetic as the body. */
SPECIALIZED vec load_until(const float *array, int64_t at, int64_t end) {
    if (__builtin_expect(at + LANES <= end, 1)) return vec_load(array + at);
    return at < end ? vec_load_first(array + at, (int)(end - at)) : vec_all(0);
}

SPECIALIZED vec load_padded(const float *array, int64_t at, int64_t end, vec padding) {
    if (__builtin_expect(at + LANES <= end, 1)) return vec_load(array + at);
    return vec_if_less(vec_lane_numbers(), vec_all((float)(end - at)), load_until(array, at, end),
                       padding);
}

SPECIALIZED void store_until(float *array, int64_t at, int64_t end, vec x) {
    if (__builtin_expect(at + LANES <= end, 1))
        vec_store(array + at, x);
    else if (at < end)
        vec_store_first(array + at, x, (int)(end - at));
}

/* A sum runs in 16 lanes on every instruction set: element i goes to lane i % 16. */
enum { PARTS = LK_LINE / LANES };

typedef struct lanes {
    vec part[PARTS];
} lanes;

SPECIALIZED lanes lanes_all(float x) {
    lanes all;
    UNROLLED (p, PARTS)
        all.part[p] = vec_all(x);
    return all;
}

SPECIALIZED float lanes_total(lanes sum) {
#pragma GCC unroll 4
    for (int half = PARTS / 2; half > 0; half /= 2)
        UNROLLED (p, half)
            sum.part[p] = vec_add(sum.part[p], sum.part[p + half]);
    return vec_total(sum.part[0]);
}

/* exp is one long chain of dependent steps, so it takes each step for a batch of vectors at once.
 */
enum { BATCH = PARTS > 4 ? PARTS : 4, BATCH_FLOATS = BATCH * LANES };

/* Below -exp_range, exp is zero. What that drops could never change a sum that holds a 1, and
 * would breed subnormal numbers, which many processors handle slowly. */
static const float exp_range = 50.5F;

/* In place, for x <= exp_range, to a relative error of 3e-7. exp(0) is 1, and NaN stays NaN. */
SPECIALIZED void batch_exp(vec x[BATCH]) {
    /* Minimax for |x| <= log(2) / 2, highest power first. */
    static const float polynomial[] = {0.008290315F, 0.04189793F, 0.16667636F,
                                       0.4999915F,   0.9999997F,  1};
    /* Adding this rounds to an integer n, and leaves the exponent field of 2^(n - 54) in the low
     * bits. At -exp_range that field is zero, and so is the float. */
    vec rounder = vec_all(0x1.8p23F + 127 - 54), rounded[BATCH], rest[BATCH];
    UNROLLED (u, BATCH)
        x[u] = vec_max(vec_all(-exp_range), x[u]);
    UNROLLED (u, BATCH)
        rounded[u] = vec_fma(x[u], vec_all(1.44269504F), rounder);
    UNROLLED (u, BATCH)
        rest[u] = vec_fma(vec_subtract(rounded[u], rounder), vec_all(-0.693147181F), x[u]);
    UNROLLED (u, BATCH)
        x[u] = vec_all(polynomial[0] * 0x1p54F);
    UNROLLED (i, 5) {
        UNROLLED (u, BATCH)
            x[u] = vec_fma(x[u], rest[u], vec_all(polynomial[i + 1] * 0x1p54F));
    }
    UNROLLED (u, BATCH)
        x[u] = vec_multiply(x[u], vec_low_bits_to_exponent(rounded[u]));
}

SPECIALIZED void batch_sigmoid(vec x[BATCH]) {
    UNROLLED (u, BATCH)
        x[u] = vec_subtract(vec_all(0), vec_max(vec_all(-exp_range), x[u]));
    batch_exp(x);
    UNROLLED (u, BATCH)
        x[u] = vec_divide(vec_all(1), vec_add(vec_all(1), x[u]));
}

#endif
