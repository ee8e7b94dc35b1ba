#include "base/exact_sum.h"

#include <math.h>

void lk_exact_merge(lk_exact_sum *sum, const lk_exact_sum *other) {
    for (int i = 0; i < LK_EXACT_LIMBS; i++)
        sum->limbs[i] += other->limbs[i];
    sum->not_finite += other->not_finite;
}

double lk_exact_value(const lk_exact_sum *sum) {
    if (sum->not_finite) return NAN;
    double value = 0;
    /* Largest first, so that terms which cancel do so before they can swamp the small ones. */
    for (int i = LK_EXACT_LIMBS - 1; i >= 0; i--)
        value += ldexp((double)sum->limbs[i], 4 * i - 150);
    return value;
}
