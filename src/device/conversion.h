/* Between bf16 and fp32, in host memory. The loops are plain, so that each file that includes them
 * gets them vectorized for its own instruction set. */
#ifndef LK_DEVICE_CONVERSION_H
#define LK_DEVICE_CONVERSION_H

#include "device/numbers.h"

/* A matrix of one type, and room for it in the other. */
typedef struct lk_conversion {
    lk_number_type to_type;
    void *to;
    const void *from;
    int64_t to_stride, from_stride;
    int64_t rows, columns;
} lk_conversion;

static inline void lk_widen_run(float *restrict to, const lk_bf16 *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = lk_widen(from[i]);
}

static inline void lk_narrow_run(lk_bf16 *restrict to, const float *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = lk_narrow(from[i]);
}

static inline void lk_convert(const lk_conversion *given) {
    enum { NARROW_PANEL = 16 }; /* a product's usual panel, which is worth a loop of its own */
    lk_conversion of = *given;
    for (int64_t row = 0; row < of.rows; row++) {
        int64_t to = row * of.to_stride, from = row * of.from_stride;
        if (of.to_type == LK_BF16)
            lk_narrow_run((lk_bf16 *)of.to + to, (const float *)of.from + from, of.columns);
        else if (of.columns == NARROW_PANEL)
            lk_widen_run((float *)of.to + to, (const lk_bf16 *)of.from + from, NARROW_PANEL);
        else
            lk_widen_run((float *)of.to + to, (const lk_bf16 *)of.from + from, of.columns);
    }
}

#endif
