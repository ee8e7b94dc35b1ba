/* The softmax of the output head and of attention. A maximum may pass over a NaN, but the
 * exponential after it keeps it. */
#ifndef LK_DEVICE_CPU_KERNELS_SOFTMAX_H
#define LK_DEVICE_CPU_KERNELS_SOFTMAX_H

#include "device/cpu/kernels/vector.h"

static float largest_of(const float *x, int64_t count) {
    lanes largest = lanes_all(-INFINITY);
    for (int64_t i = 0; i < count; i += LK_LINE)
        UNROLLED for (int p = 0; p < PARTS; p++) largest.part[p] =
            vec_max(load_padded(x, i + p * LANES, count, vec_all(-INFINITY)), largest.part[p]);
    float each[LK_LINE], result = -INFINITY;
    UNROLLED for (int p = 0; p < PARTS; p++) vec_store(each + p * LANES, largest.part[p]);
    for (int lane = 0; lane < LK_LINE; lane++)
        if (each[lane] > result) result = each[lane];
    return result;
}

static float exponentiate(float *x, int64_t count, float *largest) {
    *largest = largest_of(x, count);
    vec top = vec_all(*largest);
    lanes sum = lanes_all(0);
    for (int64_t i = 0; i < count; i += LK_LINE)
        UNROLLED for (int p = 0; p < PARTS; p++) {
            int64_t at = i + p * LANES;
            vec power = vec_exp(vec_subtract(load_padded(x, at, count, vec_all(-INFINITY)), top));
            store_until(x, at, count, power);
            sum.part[p] = vec_add(sum.part[p], power);
        }
    return lanes_total(sum);
}

/* Hides later keys from the vector of queries that starts at `query`. */
SPECIALIZED void mask_scores(const lk_scores *scores, int64_t query) {
    int64_t last_seen = query + scores->shift; /* by the first lane */
    for (int64_t key = lk_max(last_seen + 1, 0); key < scores->keys; key++) {
        float *at = scores->values + key * scores->stride + query;
        vec_store(at, vec_if_less(vec_lane_numbers(), vec_all((float)(key - last_seen)),
                                  vec_all(-INFINITY), vec_load(at)));
    }
}

static void weigh_scores(const lk_scores *scores, float *largest, float *sums, float *out,
                         int64_t head_size) {
    int64_t stride = scores->stride, end = scores->keys * stride;
    for (int64_t query = 0; query < scores->queries; query += LANES) {
        float *column = scores->values + query;
        mask_scores(scores, query);
        vec before = vec_load(largest + query), top = before, sum = vec_all(0);
#pragma GCC unroll 4
        for (int64_t at = 0; at < end; at += stride)
            top = vec_max(vec_load(column + at), top);
        for (int64_t at = 0; at < end; at += stride) {
            vec power = vec_exp(vec_subtract(vec_load(column + at), top));
            vec_store(column + at, power);
            sum = vec_add(sum, power);
        }
        vec shrink = vec_exp(vec_subtract(before, top));
        vec_store(largest + query, top);
        vec_store(sums + query, vec_fma(vec_load(sums + query), shrink, sum));
        for (int64_t at = query; at < head_size * stride; at += stride)
            vec_store(out + at, vec_multiply(vec_load(out + at), shrink));
    }
}

static void weigh_scores_backward(const lk_scores *scores, const float *log_sums,
                                  const float *expected, float *gradients) {
    int64_t stride = scores->stride, end = scores->keys * stride;
    float *values = scores->values;
    for (int64_t query = 0; query < scores->queries; query += LANES) {
        mask_scores(scores, query);
        vec log_sum = vec_load(log_sums + query), mean = vec_load(expected + query);
        for (int64_t at = query; at < end; at += stride) {
            vec weight = vec_exp(vec_subtract(vec_load(values + at), log_sum));
            vec_store(values + at, weight);
            vec_store(gradients + at,
                      vec_multiply(weight, vec_subtract(vec_load(gradients + at), mean)));
        }
    }
}

#endif
