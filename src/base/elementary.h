/* Elementary functions built from +, -, * and / alone. The C library's differ in the last bit
 * between versions and processors, and schedules and RoPE tables must not. */
#ifndef LK_BASE_ELEMENTARY_H
#define LK_BASE_ELEMENTARY_H

#include <stdint.h>

static const double lk_pi = 3.14159265358979323846;

/* Within 1e-14 of the true value for |x| < 700, relative. */
double lk_exp(double x);
/* For finite x > 0. */
double lk_log(double x);
/* Within 1e-14 of the true value for |x| < 1e7, absolute. */
double lk_sin(double x);
double lk_cos(double x);
/* For exponent >= 0. */
double lk_integer_power(double base, int64_t exponent);

#endif
