/* Operations that treat each row by itself: embedding, norms, RoPE and activations. */
#include <math.h>

#include "device/reference/reference.h"

void lk_reference_embed(lk_device *device, const lk_embed_args *args, const void *table, bool add,
                        void *y) {
    (void)device;
    for (int64_t row = 0; row < args->rows; row++) {
        float *out = (float *)y + row * args->width;
        for (int64_t i = 0; i < args->width; i++) {
            float entry = lk_number_at(args->type, table, args->indices[row] * args->width + i);
            out[i] = add ? out[i] + entry : entry;
        }
    }
}

void lk_reference_embed_backward(lk_device *device, const lk_embed_args *args, const void *dy,
                                 float *dtable) {
    (void)device;
    for (int64_t row = 0; row < args->rows; row++)
        for (int64_t i = 0; i < args->width; i++)
            dtable[args->indices[row] * args->width + i] +=
                ((const float *)dy)[row * args->width + i];
}

typedef struct statistics {
    double mean, scale; /* the normalized value is (x - mean) * scale */
} statistics;

static statistics statistics_of(const lk_norm_args *args, const float *x) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; args->kind == LK_NORM_LAYER && i < args->width; i++)
        mean += x[i] / (double)args->width;
    for (int64_t i = 0; i < args->width; i++)
        variance += (x[i] - mean) * (x[i] - mean) / (double)args->width;
    return (statistics){mean, 1 / sqrt(variance + args->epsilon)};
}

static int64_t run_offset(const lk_norm_args *args, int64_t run) {
    return run / args->groups * args->stride + run % args->groups * args->width;
}

void lk_reference_norm(lk_device *device, const lk_norm_args *args, void *y) {
    (void)device;
    const float *gain = args->gain, *bias = args->bias;
    for (int64_t run = 0; run < args->rows * args->groups; run++) {
        const float *x = (const float *)args->x + run_offset(args, run);
        float *out = (float *)y + run_offset(args, run);
        statistics of = statistics_of(args, x);
        for (int64_t i = 0; i < args->width; i++)
            out[i] = (float)((x[i] - of.mean) * of.scale * gain[i] + (bias ? bias[i] : 0));
    }
}

void lk_reference_norm_backward(lk_device *device, const lk_norm_args *args, const void *dy,
                                bool add, void *dx, float *dgain, float *dbias) {
    (void)device;
    const float *gain = args->gain;
    if (dgain) lk_reference_clear(dgain, args->width);
    if (dbias) lk_reference_clear(dbias, args->width);
    for (int64_t run = 0; run < args->rows * args->groups; run++) {
        int64_t at = run_offset(args, run);
        const float *x = (const float *)args->x + at, *incoming = (const float *)dy + at;
        float *out = (float *)dx + at;
        statistics of = statistics_of(args, x);
        double along_ones = 0, along_x = 0; /* the parts of the gradient that normalizing removes */
        for (int64_t i = 0; i < args->width; i++) {
            double normal = (x[i] - of.mean) * of.scale;
            double dnormal = (double)incoming[i] * gain[i];
            if (args->kind == LK_NORM_LAYER) along_ones += dnormal / (double)args->width;
            along_x += dnormal * normal / (double)args->width;
            if (dgain) dgain[i] += (float)(incoming[i] * normal);
            if (dbias) dbias[i] += incoming[i];
        }
        for (int64_t i = 0; i < args->width; i++) {
            double normal = (x[i] - of.mean) * of.scale;
            double dnormal = (double)incoming[i] * gain[i];
            out[i] =
                (float)((dnormal - along_ones - normal * along_x) * of.scale + (add ? out[i] : 0));
        }
    }
}

void lk_reference_rope(lk_device *device, const lk_rope_args *args, bool inverse, void *x) {
    (void)device;
    int64_t half = args->head_size / 2;
    for (int64_t row = 0; row < args->rows; row++) {
        const float *angles = args->table + args->positions[row] * args->head_size;
        for (int64_t head = 0; head < args->heads; head++) {
            float *pairs = (float *)x + row * args->stride + head * args->head_size;
            for (int64_t i = 0; i < half; i++) {
                double cosine = angles[i], sine = inverse ? -angles[half + i] : angles[half + i];
                double first = pairs[i], second = pairs[half + i];
                pairs[i] = (float)(first * cosine - second * sine);
                pairs[half + i] = (float)(second * cosine + first * sine);
            }
        }
    }
}

static const double gelu_scale = 0.7978845608028654; /* sqrt(2 / pi) */
static const double gelu_cubic = 0.044715;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double gelu_tanh(double x) {
    return tanh(gelu_scale * (x + gelu_cubic * x * x * x));
}

void lk_reference_activation(lk_device *device, const lk_activation_args *args, void *y) {
    (void)device;
    int64_t width = args->width;
    for (int64_t row = 0; row < args->rows; row++) {
        const float *x =
            (const float *)args->x + row * (args->kind == LK_SWIGLU ? 2 * width : width);
        for (int64_t i = 0; i < width; i++)
            ((float *)y)[row * width + i] =
                (float)(args->kind == LK_SWIGLU ? x[i] * sigmoid(x[i]) * x[width + i]
                                                : 0.5 * x[i] * (1 + gelu_tanh(x[i])));
    }
}

void lk_reference_activation_backward(lk_device *device, const lk_activation_args *args,
                                      const void *dy, void *dx, void *y) {
    if (y) lk_reference_activation(device, args, y);
    const float *in = args->x;
    float *out = dx;
    int64_t width = args->width;
    for (int64_t row = 0; row < args->rows; row++) {
        for (int64_t i = 0; i < width; i++) {
            double incoming = ((const float *)dy)[row * width + i];
            if (args->kind == LK_SWIGLU) {
                int64_t at = row * 2 * width + i;
                double gate = in[at], up = in[at + width], open = sigmoid(gate);
                out[at] = (float)(incoming * up * open * (1 + gate * (1 - open)));
                out[at + width] = (float)(incoming * gate * open);
            } else {
                double x = in[row * width + i], t = gelu_tanh(x);
                double slope = gelu_scale * (1 + 3 * gelu_cubic * x * x);
                out[row * width + i] = (float)(incoming * 0.5 * (1 + t + x * (1 - t * t) * slope));
            }
        }
    }
}
