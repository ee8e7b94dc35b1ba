/* A sum of floats without rounding, so the order of the additions cannot matter. It holds 2^36
 * terms. A zeroed lk_exact_sum is empty. */
#ifndef LK_BASE_EXACT_SUM_H
#define LK_BASE_EXACT_SUM_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/gpu_too.h"

enum { LK_EXACT_LIMBS = 64 };

typedef struct lk_exact_sum {
    int64_t limbs[LK_EXACT_LIMBS]; /* limb i counts in units of 2^(4i - 150) */
    int64_t not_finite;            /* terms that were infinite or NaN */
} lk_exact_sum;

LK_GPU_TOO static inline void lk_exact_add(lk_exact_sum *sum, float term) {
    uint32_t bits;
    memcpy(&bits, &term, sizeof bits);
    uint32_t exponent = bits >> 23 & 0xff;
    int64_t fraction = bits & 0x7fffff;
    if (exponent == 0xff) {
        sum->not_finite++;
        return;
    }
    int64_t units = exponent ? (fraction | 0x800000) << (exponent % 4) : fraction << 1;
    sum->limbs[exponent / 4] += bits >> 31 ? -units : units;
}

void lk_exact_merge(lk_exact_sum *sum, const lk_exact_sum *other);

/* NaN if any term was not finite. */
LK_GPU_TOO static inline double lk_exact_value(const lk_exact_sum *sum) {
    if (sum->not_finite) return NAN;
    double value = 0;
    /* Largest first, so that terms which cancel do so before they can swamp the small ones. */
    for (int i = LK_EXACT_LIMBS - 1; i >= 0; i--)
        value += ldexp((double)sum->limbs[i], 4 * i - 150);
    return value;
}

#endif
