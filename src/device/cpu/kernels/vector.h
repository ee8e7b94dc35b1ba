/* What the kernels build from an instruction set's primitives: tails, reductions and exp. */
#ifndef LK_DEVICE_CPU_KERNELS_VECTOR_H
#define LK_DEVICE_CPU_KERNELS_VECTOR_H

#include <math.h>

#include "base/integers.h"
#include "device/cpu/kernels.h"

/* For functions whose constant arguments must shape their loops. */
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 24")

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
    UNROLLED for (int p = 0; p < PARTS; p++) all.part[p] = vec_all(x);
    return all;
}

SPECIALIZED float lanes_total(lanes sum) {
    UNROLLED for (int half = PARTS / 2; half > 0; half /= 2) UNROLLED for (int p = 0; p < half; p++)
        sum.part[p] = vec_add(sum.part[p], sum.part[p + half]);
    return vec_total(sum.part[0]);
}

/* Past this, exp is taken as zero. What it drops could never change a sum that holds a 1, and
 * would breed subnormal numbers, which many processors handle slowly. */
static const float exp_range = 50;

/* For x <= exp_range, to a relative error of 3e-7. exp(0) is 1, and NaN stays NaN. */
SPECIALIZED vec vec_exp(vec x) {
    /* Adding this rounds to an integer n, and leaves the exponent field of 2^n in the low bits. */
    vec rounder = vec_all(0x1.8p23F + 127);
    vec rounded = vec_fma(x, vec_all(1.44269504F), rounder);
    vec rest = vec_fma(vec_subtract(rounded, rounder), vec_all(-0.693147181F), x);
    vec power = vec_fma(vec_all(0.008290315F), rest,
                        vec_all(0.04189793F)); /* minimax on |rest| <= log(2) / 2 */
    power = vec_fma(power, rest, vec_all(0.16667636F));
    power = vec_fma(power, rest, vec_all(0.4999915F));
    power = vec_fma(power, rest, vec_all(0.9999997F));
    power = vec_fma(power, rest, vec_all(1));
    power = vec_multiply(power, vec_low_bits_to_exponent(rounded));
    return vec_if_less(x, vec_all(-exp_range), vec_all(0), power);
}

SPECIALIZED vec vec_sigmoid(vec x) {
    vec falling = vec_exp(vec_subtract(vec_all(0), vec_max(vec_all(-exp_range), x)));
    return vec_divide(vec_all(1), vec_add(vec_all(1), falling));
}

#endif
