/* The reference back end: each operation as its definition reads, on one thread, with long sums
 * in double precision. It is the oracle that other back ends are tested against. */
#ifndef LK_DEVICE_REFERENCE_REFERENCE_H
#define LK_DEVICE_REFERENCE_REFERENCE_H

#include "device/device.h"

typedef struct lk_reference {
    lk_device device;
    double *scores; /* one row of attention scores or of logits */
} lk_reference;

int64_t lk_reference_scratch_bytes(const lk_device_config *config);
lk_status lk_reference_create(const lk_device_config *config, lk_device **device);

static inline double lk_reference_dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

/* Turns scores into probabilities, and returns the logarithm of the sum of their exponentials. */
double lk_reference_softmax(double *scores, int64_t count);

/* The entries of the operation table. */
void lk_reference_copy(lk_device *, float *to, const float *from, int64_t count);
void lk_reference_zero(lk_device *, float *to, int64_t count);
void lk_reference_sum(lk_device *, float *to, const float *const *terms, int term_count,
                      int64_t count, float scale);
void lk_reference_sum_squares(lk_device *, const float *x, int64_t count, lk_exact_sum *total);
void lk_reference_adamw(lk_device *, const lk_adamw_args *);
void lk_reference_sgd(lk_device *, const lk_sgd_args *);
void lk_reference_embed(lk_device *, const lk_embed_args *, const float *table, bool add, float *y);
void lk_reference_embed_backward(lk_device *, const lk_embed_args *, const float *dy,
                                 float *dtable);
void lk_reference_norm(lk_device *, const lk_norm_args *, float *y);
void lk_reference_norm_backward(lk_device *, const lk_norm_args *, const float *dy, bool add,
                                float *dx, float *dgain, float *dbias);
void lk_reference_linear(lk_device *, const lk_linear_args *, const float *residual, float *y);
void lk_reference_linear_backward(lk_device *, const lk_linear_args *, const float *dy, float *dx);
void lk_reference_rope(lk_device *, const lk_rope_args *, bool inverse, float *x);
void lk_reference_attention(lk_device *, const lk_attention_args *);
void lk_reference_attention_backward(lk_device *, const lk_attention_args *, const float *dout,
                                     float *dq, float *dk, float *dv);
void lk_reference_activation(lk_device *, const lk_activation_args *, float *y);
void lk_reference_activation_backward(lk_device *, const lk_activation_args *, const float *dy,
                                      float *dx, float *y);
void lk_reference_head_loss(lk_device *, const lk_head_args *);

#endif
