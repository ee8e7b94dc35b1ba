#include "base/elementary.h"

#include <math.h>

/* Constants in two parts; the high part is short, so that its integer multiples are exact. */
static const double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;
static const double half_pi_high = 0x1.921fb54p+0, half_pi_low = 0x1.10b4611a62633p-30;

double lk_exp(double x) {
    if (x < -746) return 0;
    if (!(x < 710)) return x * INFINITY;
    double twos = rint(x / (ln2_high + ln2_low));
    double rest = (x - twos * ln2_high) - twos * ln2_low;
    double series = 1;
    for (int term = 14; term >= 1; term--)
        series = 1 + series * rest / term;
    return ldexp(series, (int)twos);
}

double lk_log(double x) {
    int twos;
    double fraction = frexp(x, &twos);
    if (fraction < 0.7071067811865476) {
        fraction *= 2;
        twos--;
    }
    double ratio = (fraction - 1) / (fraction + 1); /* log(fraction) = 2 atanh(ratio) */
    double series = 0;
    for (int term = 23; term >= 1; term -= 2)
        series = 1.0 / term + series * ratio * ratio;
    return twos * ln2_high + (twos * ln2_low + 2 * ratio * series);
}

/* sin(x + quarter_turns * pi / 2) */
static double turned_sine(double x, int quarter_turns) {
    double quarters = rint(x / (half_pi_high + half_pi_low));
    double rest = (x - quarters * half_pi_high) - quarters * half_pi_low;
    int64_t quadrant = ((int64_t)quarters + quarter_turns) & 3;
    int cosine = (int)(quadrant & 1);
    double series = 1;
    for (int term = 19 - cosine; term >= 2; term -= 2)
        series = 1 - series * rest * rest / (term * (term - 1));
    double value = cosine ? series : series * rest;
    return quadrant >= 2 ? -value : value;
}

double lk_sin(double x) {
    return turned_sine(x, 0);
}

double lk_cos(double x) {
    return turned_sine(x, 1);
}

double lk_integer_power(double base, int64_t exponent) {
    double power = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2) power *= base;
        base *= base;
    }
    return power;
}
