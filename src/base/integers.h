/* Arithmetic on sizes, which are int64_t throughout. */
#ifndef LK_BASE_INTEGERS_H
#define LK_BASE_INTEGERS_H

#include <stdint.h>

#include "base/gpu_too.h"

LK_GPU_TOO static inline int64_t lk_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

LK_GPU_TOO static inline int64_t lk_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

LK_GPU_TOO static inline int64_t lk_divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

LK_GPU_TOO static inline int64_t lk_round_up(int64_t value, int64_t multiple) {
    return lk_divide_up(value, multiple) * multiple;
}

#endif
