/* Causal attention, one query and one head at a time. */
#include <math.h>

#include "device/reference/reference.h"

double lk_reference_softmax(double *scores, int64_t count) {
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (scores[i] > largest) largest = scores[i];
    for (int64_t i = 0; i < count; i++)
        sum += scores[i] = exp(scores[i] - largest);
    for (int64_t i = 0; i < count; i++)
        scores[i] /= sum;
    return largest + log(sum);
}

typedef struct query {
    int64_t keys;          /* how many it attends to */
    int64_t q, first, out; /* offsets into q, into k and v, and into out */
    double scale, log_sum;
    const double *weights; /* [keys] */
} query;

static query weigh_keys(lk_device *device, const lk_attention_args *args, int64_t row,
                        int64_t head) {
    double *scores = ((lk_reference *)device)->scores;
    const float *q = args->q, *k = args->k;
    int64_t size = args->head_size, kv_head = head / (args->heads / args->kv_heads);
    query at = {
        .keys = args->positions[row] + 1,
        .q = row * args->stride + head * size,
        .first = (args->past + row - args->positions[row]) * args->stride + kv_head * size,
        .out = (row * args->heads + head) * size,
        .scale = 1 / sqrt((double)size),
        .weights = scores,
    };
    for (int64_t key = 0; key < at.keys; key++)
        scores[key] =
            at.scale * lk_reference_dot(q + at.q, k + at.first + key * args->stride, size);
    at.log_sum = lk_reference_softmax(scores, at.keys);
    return at;
}

void lk_reference_attention(lk_device *device, const lk_attention_args *args) {
    const float *v = args->v;
    float *out = args->out;
    for (int64_t row = 0; row < args->rows; row++) {
        for (int64_t head = 0; head < args->heads; head++) {
            query at = weigh_keys(device, args, row, head);
            args->log_sums[row * args->heads + head] = (float)at.log_sum;
            for (int64_t i = 0; i < args->head_size; i++) {
                double sum = 0;
                for (int64_t key = 0; key < at.keys; key++)
                    sum += at.weights[key] * v[at.first + key * args->stride + i];
                out[at.out + i] = (float)sum;
            }
        }
    }
}

static void attend_backward(lk_device *device, const lk_attention_args *args, const float *dout,
                            float *dq, float *dk, float *dv) {
    const float *q = args->q, *k = args->k, *v = args->v, *out = args->out;
    int64_t size = args->head_size;
    for (int64_t row = 0; row < args->rows; row++)
        lk_reference_clear(dq + row * args->stride, args->heads * size);
    for (int64_t key = 0; key < args->rows; key++) {
        lk_reference_clear(dk + key * args->stride, args->kv_heads * size);
        lk_reference_clear(dv + key * args->stride, args->kv_heads * size);
    }
    for (int64_t row = 0; row < args->rows; row++) {
        for (int64_t head = 0; head < args->heads; head++) {
            query at = weigh_keys(device, args, row, head);
            double expected = lk_reference_dot(dout + at.out, out + at.out, size);
            for (int64_t key = 0; key < at.keys; key++) {
                int64_t kv = at.first + key * args->stride;
                double dweight = lk_reference_dot(dout + at.out, v + kv, size);
                double dscore = at.scale * at.weights[key] * (dweight - expected);
                for (int64_t i = 0; i < size; i++) {
                    dq[at.q + i] += (float)(dscore * k[kv + i]);
                    dk[kv + i] += (float)(dscore * q[at.q + i]);
                    dv[kv + i] += (float)(at.weights[key] * dout[at.out + i]);
                }
            }
        }
    }
}

void lk_reference_attention_backward(lk_device *device, const lk_attention_args *args,
                                     const void *dout, void *dq, void *dk, void *dv) {
    attend_backward(device, args, dout, dq, dk, dv);
}
