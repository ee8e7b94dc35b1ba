/* Kernels on one row: norms, RoPE and activations. */
#ifndef LK_DEVICE_CPU_KERNELS_ROWS_H
#define LK_DEVICE_CPU_KERNELS_ROWS_H

#include "device/cpu/kernels/vector.h"

/* What a norm subtracts from x. */
SPECIALIZED vec center_of(const lk_norm_args *args, const float *x) {
    if (args->kind == LK_NORM_RMS) return vec_all(0);
    lanes sum = lanes_all(0);
    for (int64_t i = 0; i < args->width; i += LK_LINE)
        UNROLLED (p, PARTS)
            sum.part[p] = vec_add(sum.part[p], load_until(x, i + p * LANES, args->width));
    return vec_all(lanes_total(sum) / (float)args->width);
}

SPECIALIZED float norm_scale(const lk_norm_args *args, lanes squares) {
    return 1 / sqrtf(lanes_total(squares) / (float)args->width + args->epsilon);
}

static void norm(const lk_norm_args *args, int64_t offset, float *y) {
    const float *x = (const float *)args->x + offset, *gain = args->gain, *bias = args->bias;
    int64_t width = args->width;
    vec center = center_of(args, x);
    lanes squares = lanes_all(0);
    for (int64_t i = 0; i < width; i += LK_LINE)
        UNROLLED (p, PARTS) {
            vec centered = vec_subtract(load_padded(x, i + p * LANES, width, center), center);
            squares.part[p] = vec_fma(centered, centered, squares.part[p]);
        }
    vec scale = vec_all(norm_scale(args, squares));
    for (int64_t i = 0; i < width; i += LANES) {
        vec normal = vec_multiply(vec_subtract(load_until(x, i, width), center), scale);
        vec shift = bias ? load_until(bias, i, width) : vec_all(0);
        store_until(y + offset, i, width, vec_fma(normal, load_until(gain, i, width), shift));
    }
}

static void norm_backward(const lk_norm_args *args, int64_t offset, const float *dy, bool add,
                          float *dx, float *dgain, float *dbias) {
    const float *x = (const float *)args->x + offset, *gain = args->gain;
    int64_t width = args->width;
    dy += offset;
    dx += offset;
    vec center = center_of(args, x);
    lanes squares = lanes_all(0), products = squares, gradients = squares;
    for (int64_t i = 0; i < width; i += LK_LINE)
        UNROLLED (p, PARTS) {
            int64_t at = i + p * LANES;
            vec centered = vec_subtract(load_padded(x, at, width, center), center);
            vec dnormal = vec_multiply(load_until(dy, at, width), load_until(gain, at, width));
            squares.part[p] = vec_fma(centered, centered, squares.part[p]);
            products.part[p] = vec_fma(centered, dnormal, products.part[p]);
            gradients.part[p] = vec_add(gradients.part[p], dnormal);
        }
    float scale = norm_scale(args, squares);
    /* The parts of the gradient that normalizing removes, negated. */
    vec along_x = vec_all(-lanes_total(products) * scale / (float)width);
    vec along_ones =
        vec_all(args->kind == LK_NORM_LAYER ? -lanes_total(gradients) / (float)width : 0);
    for (int64_t i = 0; i < width; i += LANES) {
        vec normal = vec_multiply(vec_subtract(load_until(x, i, width), center), vec_all(scale));
        vec incoming = load_until(dy, i, width);
        vec kept =
            vec_fma(normal, along_x, vec_fma(incoming, load_until(gain, i, width), along_ones));
        store_until(dx, i, width,
                    vec_fma(kept, vec_all(scale), add ? load_until(dx, i, width) : vec_all(0)));
        if (dgain)
            store_until(dgain, i, width, vec_fma(incoming, normal, load_until(dgain, i, width)));
        if (dbias) store_until(dbias, i, width, vec_add(incoming, load_until(dbias, i, width)));
    }
}

static void rope(const lk_rope_args *args, int64_t row, bool inverse, float *x) {
    int64_t half = args->head_size / 2, heads = args->heads;
    const float *angles = args->table + args->positions[row] * args->head_size;
    x += row * args->stride;
    for (int64_t i = 0; i < half; i += LANES) {
        vec cosine = load_until(angles, i, half);
        vec sine = vec_multiply(load_until(angles + half, i, half), vec_all(inverse ? -1 : 1));
        vec minus_sine = vec_multiply(sine, vec_all(-1));
        for (int64_t head = 0; head < heads; head++) {
            float *pairs = x + head * 2 * half;
            vec first = load_until(pairs, i, half), second = load_until(pairs + half, i, half);
            store_until(pairs, i, half, vec_fma(first, cosine, vec_multiply(second, minus_sine)));
            store_until(pairs + half, i, half, vec_fma(second, cosine, vec_multiply(first, sine)));
        }
    }
}

/* Both activations are x sigmoid(f(x)). For SwiGLU f(x) is x. For GELU it is linear x + cubic x^3,
 * because (1 + tanh(u)) / 2 is sigmoid(2 u). */
static const float gelu_linear = 1.59576912F, gelu_cubic = 0.0713548163F;

SPECIALIZED vec gelu_polynomial(vec x, float cubic) {
    return vec_multiply(x, vec_fma(vec_multiply(x, x), vec_all(cubic), vec_all(gelu_linear)));
}

/* These take one batch, of which `count` elements exist. SwiGLU's `up` lies `width` further on. */
SPECIALIZED void open_gates(bool swiglu, const float *x, int64_t count, vec open[BATCH]) {
    UNROLLED (u, BATCH)
        open[u] = load_until(x, u * LANES, count);
    if (!swiglu) {
        UNROLLED (u, BATCH)
            open[u] = gelu_polynomial(open[u], gelu_cubic);
    }
    batch_sigmoid(open);
}

SPECIALIZED void activate(bool swiglu, const float *x, int64_t width, int64_t count, float *y) {
    vec open[BATCH];
    open_gates(swiglu, x, count, open);
    UNROLLED (u, BATCH) {
        vec value = load_until(x, u * LANES, count);
        if (swiglu) value = vec_multiply(value, load_until(x + width, u * LANES, count));
        store_until(y, u * LANES, count, vec_multiply(value, open[u]));
    }
}

SPECIALIZED void activate_backward(bool swiglu, const float *x, int64_t width, int64_t count,
                                   const float *dy, float *dx, float *y) {
    vec open[BATCH];
    open_gates(swiglu, x, count, open);
    UNROLLED (u, BATCH) {
        vec value = load_until(x, u * LANES, count);
        vec passed = vec_multiply(load_until(dy, u * LANES, count), open[u]);
        vec growth = swiglu ? value : gelu_polynomial(value, 3 * gelu_cubic); /* x f'(x) */
        vec slope = vec_fma(growth, vec_subtract(vec_all(1), open[u]), vec_all(1));
        if (swiglu) {
            vec up = load_until(x + width, u * LANES, count);
            store_until(dx + width, u * LANES, count, vec_multiply(passed, value));
            slope = vec_multiply(slope, up);
            value = vec_multiply(value, up);
        }
        if (y) store_until(y, u * LANES, count, vec_multiply(value, open[u]));
        store_until(dx, u * LANES, count, vec_multiply(passed, slope));
    }
}

static void activation(const lk_activation_args *args, int64_t row, float *y) {
    bool swiglu = args->kind == LK_SWIGLU;
    int64_t width = args->width, i = 0;
    const float *x = (const float *)args->x + row * (swiglu ? 2 * width : width);
    y += row * width;
    for (; i + BATCH_FLOATS <= width; i += BATCH_FLOATS)
        activate(swiglu, x + i, width, BATCH_FLOATS, y + i);
    if (i < width) activate(swiglu, x + i, width, width - i, y + i);
}

static void activation_backward(const lk_activation_args *args, int64_t row, const float *dy,
                                float *dx, float *y) {
    bool swiglu = args->kind == LK_SWIGLU;
    int64_t width = args->width, offset = row * (swiglu ? 2 * width : width), i = 0;
    const float *x = (const float *)args->x + offset;
    dy += row * width;
    dx += offset;
    if (y) y += row * width;
    for (; i + BATCH_FLOATS <= width; i += BATCH_FLOATS)
        activate_backward(swiglu, x + i, width, BATCH_FLOATS, dy + i, dx + i, y ? y + i : NULL);
    if (i < width)
        activate_backward(swiglu, x + i, width, width - i, dy + i, dx + i, y ? y + i : NULL);
}

#endif
