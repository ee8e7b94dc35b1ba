#include "base/exact_sum.h"

void lk_exact_merge(lk_exact_sum *sum, const lk_exact_sum *other) {
    for (int i = 0; i < LK_EXACT_LIMBS; i++)
        sum->limbs[i] += other->limbs[i];
    sum->not_finite += other->not_finite;
}
