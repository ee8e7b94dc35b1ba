/* The logarithm of a softmax's sum. The C library's differs between versions and processors. */
#ifndef LK_DEVICE_CPU_LOGARITHM_H
#define LK_DEVICE_CPU_LOGARITHM_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* For x >= 1, to an absolute error of 1e-9. Infinity and NaN pass through. */
static inline double lk_log_of_sum(float x) {
    if (!isfinite(x)) return x;
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint32_t exponent = (bits - 0x3f3504f3) >> 23; /* leaves x between sqrt(1/2) and sqrt(2) */
    bits -= exponent << 23;
    memcpy(&x, &bits, sizeof bits);
    double s = (x - 1.0) / (x + 1.0), t = s * s; /* log x = 2 atanh s */
    return exponent * 0.6931471805599453 +
           s * (2 + t * (2.0 / 3 + t * (2.0 / 5 + t * (2.0 / 7 + t * (2.0 / 9)))));
}

#endif
