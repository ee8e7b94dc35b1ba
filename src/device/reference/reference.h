/* The reference back end: each operation as its definition reads, on one thread, with long sums
 * in double precision. It is the oracle that other back ends are tested against. */
#ifndef LK_DEVICE_REFERENCE_REFERENCE_H
#define LK_DEVICE_REFERENCE_REFERENCE_H

#include "device/widening.h"

typedef struct lk_reference {
    lk_device device;
    double *scores; /* one row of attention scores or of logits */
    lk_widening widening;
} lk_reference;

int64_t lk_reference_scratch_bytes(const lk_device_config *config);
lk_status lk_reference_create(const lk_device_config *config, lk_device **device);

static inline double lk_reference_dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static inline void lk_reference_clear(float *floats, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        floats[i] = 0;
}

/* Turns scores into probabilities, and returns the logarithm of the sum of their exponentials. */
double lk_reference_softmax(double *scores, int64_t count);

/* The entries of the operation table. */

void lk_reference_zero(lk_device *, void *to, int64_t bytes);
void lk_reference_narrow(lk_device *, lk_bf16 *to, const float *from, int64_t count);
void lk_reference_sum(lk_device *, float *to, const float *const *terms, int term_count,
                      int64_t count, float scale);
void lk_reference_sum_squares(lk_device *, const float *x, int64_t count, lk_exact_sum *total);
void lk_reference_adamw(lk_device *, const lk_adamw_args *);
void lk_reference_sgd(lk_device *, const lk_sgd_args *);
void lk_reference_embed(lk_device *, const lk_embed_args *, const void *table, bool add, void *y);
void lk_reference_embed_backward(lk_device *, const lk_embed_args *, const void *dy, float *dtable);
void lk_reference_norm(lk_device *, const lk_norm_args *, void *y);
void lk_reference_norm_backward(lk_device *, const lk_norm_args *, const void *dy, bool add,
                                void *dx, float *dgain, float *dbias);
void lk_reference_linear(lk_device *, const lk_linear_args *, const void *residual, void *y);
void lk_reference_linear_backward(lk_device *, const lk_linear_args *, const void *dy, void *dx);
void lk_reference_rope(lk_device *, const lk_rope_args *, bool inverse, void *x);
void lk_reference_attention(lk_device *, const lk_attention_args *);
void lk_reference_attention_backward(lk_device *, const lk_attention_args *, const void *dout,
                                     void *dq, void *dk, void *dv);
void lk_reference_activation(lk_device *, const lk_activation_args *, void *y);
void lk_reference_activation_backward(lk_device *, const lk_activation_args *, const void *dy,
                                      void *dx, void *y);
void lk_reference_head_loss(lk_device *, const lk_head_args *);

#endif
