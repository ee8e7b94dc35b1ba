#include "device/host_flat.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "base/random.h"

typedef union block {
    float values[LK_BLOCK];
    int32_t bits[LK_BLOCK];
} block;

typedef struct int8_block {
    float scale;
    int8_t steps[LK_BLOCK];
} int8_block;

static const int32_t magnitude_bits = 0x7fffffff, infinity_bits = 0x7f800000;

void lk_host_add_losses(lk_device *device, const float *losses, int64_t count, double scale,
                        lk_exact_sum *total) {
    (void)device;
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += losses[i];
    lk_exact_add(total, (float)(sum * scale));
}

void lk_host_divide_by_norm(lk_device *device, float *x, int64_t count, const lk_exact_sum *squares,
                            double least) {
    (void)device;
    float factor = (float)(1 / fmax(sqrt(lk_exact_value(squares)), least));
    for (int64_t i = 0; i < count; i++)
        x[i] *= factor;
}

void lk_host_combine(lk_device *device, float *to, float a, const float *x, float b, const float *y,
                     int64_t count) {
    (void)device;
    for (int64_t i = 0; i < count; i++)
        to[i] = a * x[i] + b * y[i];
}

static void round_to_bf16(uint16_t *to, const block *from, const uint16_t *random) {
    for (int i = 0; i < LK_BLOCK; i++) {
        /* Adding to a NaN's bits could carry it into a finite number. */
        bool finite = (from->bits[i] & magnitude_bits) < infinity_bits;
        to[i] = finite ? (uint16_t)(((uint32_t)from->bits[i] + random[i]) >> 16) : 0x7fc0;
    }
}

static void round_to_int8(int8_block *to, const block *from, const uint16_t *random) {
    int32_t largest_bits = 0; /* as integers, NaN and infinity compare above all else */
    for (int i = 0; i < LK_BLOCK; i++) {
        int32_t magnitude = from->bits[i] & magnitude_bits;
        largest_bits = magnitude > largest_bits ? magnitude : largest_bits;
    }
    float largest = 0;
    memcpy(&largest, &largest_bits, sizeof largest);
    if (largest_bits >= infinity_bits || largest < 1e-35F) { /* 127 / largest must be finite */
        *to = (int8_block){.scale = largest_bits >= infinity_bits ? NAN : 0};
        return;
    }
    to->scale = largest / 127;
    float inverse = 127 / largest;
    for (int i = 0; i < LK_BLOCK; i++) {
        /* Shifted above zero, so that truncation rounds down. */
        int32_t step =
            (int32_t)(from->values[i] * inverse + ((float)random[i] * 0x1p-16F + 128)) - 128;
        to->steps[i] = (int8_t)(step > 127 ? 127 : step);
    }
}

void lk_host_compress(lk_device *device, lk_block_format format, void *blocks, const float *x,
                      int64_t count, uint64_t key, int64_t first) {
    (void)device;
    for (int64_t start = 0; start < count; start += LK_BLOCK) {
        block from = {0};
        memcpy(from.values, x + start, (size_t)lk_min(LK_BLOCK, count - start) * sizeof *x);
        uint16_t random[LK_BLOCK];
        for (int i = 0; i < LK_BLOCK; i += 4) {
            uint64_t bits = lk_random_bits(key, (uint64_t)(first + start + i) / 4);
            memcpy(random + i, &bits, sizeof bits);
        }
        if (format == LK_BF16_BLOCKS)
            round_to_bf16((uint16_t *)blocks + start, &from, random);
        else
            round_to_int8((int8_block *)blocks + start / LK_BLOCK, &from, random);
    }
}

void lk_host_expand(lk_device *device, lk_block_format format, float *to, const void *blocks,
                    int64_t count, bool add, float scale) {
    (void)device;
    for (int64_t start = 0; start < count; start += LK_BLOCK) {
        block from;
        if (format == LK_BF16_BLOCKS) {
            for (int i = 0; i < LK_BLOCK; i++)
                from.values[i] = lk_number_at(LK_BF16, blocks, start + i);
        } else {
            const int8_block *rounded = (const int8_block *)blocks + start / LK_BLOCK;
            for (int i = 0; i < LK_BLOCK; i++)
                from.values[i] = (float)rounded->steps[i] * rounded->scale;
        }
        int64_t length = lk_min(LK_BLOCK, count - start);
        for (int64_t i = 0; i < length; i++)
            to[start + i] = (add ? to[start + i] + from.values[i] : from.values[i]) * scale;
    }
}
