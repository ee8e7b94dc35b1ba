/* Element by element over flat ranges, four floats a thread. Each rounds exactly as the host's
 * back ends do, so a shard's bits do not depend on where it starts. */
#include "device/cuda/kernel.cuh"

#include "base/random.h"

constexpr int MOST_TERMS = 16; /* of one launch */

static int64_t quads(int64_t count) {
    return lk_divide_up(count, QUAD);
}

static __global__ void narrow_kernel(lk_bf16 *to, const float *from, int64_t count) {
    constexpr int N = VECTOR<lk_bf16>;
    int64_t at = thread_item() * N, left = count - at;
    if (left <= 0) return;
    pack<float, N> wide = load<float, N>(from + at, left);
    if (moves_at_once<lk_bf16, N>(to + at, left)) {
        pack<lk_bf16> narrow;
#pragma unroll
        for (int i = 0; i < N; i += 2)
            narrow.words[i / 2] = lk_narrow(wide[i]) | (uint32_t)lk_narrow(wide[i + 1]) << 16;
        store_words(to + at, narrow.words);
        return;
    }
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < left) to[at + i] = lk_narrow(wide[i]);
}

void lk_gpu_narrow(lk_device *device, lk_bf16 *to, const float *from, int64_t count) {
    launch_each(lk_gpu_of(device), "round to bf16", narrow_kernel,
                lk_divide_up(count, VECTOR<lk_bf16>), to, from, count);
}

struct term_list {
    const float *terms[MOST_TERMS];
    int count;
};

static __global__ void sum_kernel(float *to, term_list list, int64_t count, float scale) {
    int64_t at = thread_item() * QUAD, left = count - at;
    if (left <= 0) return;
    float sum[QUAD] = {-0.0F, -0.0F, -0.0F, -0.0F}; /* adding to this changes no bit */
    for (int t = 0; t < list.count; t++) {
        pack<float> term = load(list.terms[t] + at, left);
        for (int i = 0; i < QUAD; i++)
            sum[i] += term[i];
    }
    for (float &value : sum)
        value *= scale;
    store(to + at, sum, left);
}

/* With more terms than one launch takes, the sum so far waits in the scratch, since `to` may be a
 * term that is still to come. */
void lk_gpu_sum(lk_device *device, float *to, const float *const *terms, int term_count,
                int64_t count, float scale) {
    lk_gpu *gpu = lk_gpu_of(device);
    float *partial = (float *)gpu->scratch;
    int64_t most = term_count > MOST_TERMS ? gpu->scratch_bytes / (int64_t)sizeof(float) : count;
    for (int64_t first = 0; first < count; first += most) {
        int64_t length = lk_min(most, count - first);
        for (int next = 0; next < term_count;) {
            term_list list = {};
            if (next > 0) list.terms[list.count++] = partial;
            while (list.count < MOST_TERMS && next < term_count)
                list.terms[list.count++] = terms[next++] + first;
            bool last = next == term_count;
            launch_each(gpu, "add ranges", sum_kernel, quads(length), last ? to + first : partial,
                        list, length, last ? scale : 1.0F);
        }
    }
}

static __global__ void adamw_kernel(lk_adamw_args args) {
    int64_t at = thread_item() * QUAD, left = args.count - at;
    if (left <= 0) return;
    pack<float> gradients = load(args.gradient + at, left), old_mean = load(args.mean + at, left);
    pack<float> old_square = load(args.square + at, left), old = load(args.weights + at, left);
    float mean[QUAD], square[QUAD], weights[QUAD];
    for (int i = 0; i < QUAD; i++) {
        float gradient = args.gradient_scale * gradients[i];
        mean[i] = args.beta1 * old_mean[i] + args.one_minus_beta1 * gradient;
        square[i] = args.beta2 * old_square[i] + args.one_minus_beta2 * gradient * gradient;
        float divisor = sqrtf(square[i]) * args.square_scale + args.epsilon;
        weights[i] = args.decay * old[i] - args.step_size * mean[i] / divisor;
    }
    store(args.weights + at, weights, left);
    store(args.mean + at, mean, left);
    store(args.square + at, square, left);
}

void lk_gpu_adamw(lk_device *device, const lk_adamw_args *args) {
    launch_each(lk_gpu_of(device), "run AdamW", adamw_kernel, quads(args->count), *args);
}

static __global__ void sgd_kernel(lk_sgd_args args) {
    int64_t at = thread_item() * QUAD, left = args.count - at;
    if (left <= 0) return;
    pack<float> gradient = load(args.gradient + at, left), old = load(args.weights + at, left);
    pack<float> velocity = load_optional(args.velocity, at, left);
    float step[QUAD], weights[QUAD];
    for (int i = 0; i < QUAD; i++) {
        step[i] = args.gradient_scale * gradient[i] + args.weight_decay * old[i];
        if (args.velocity) step[i] = args.momentum * velocity[i] + step[i];
        weights[i] = old[i] - args.lr * step[i];
    }
    if (args.velocity) store(args.velocity + at, step, left);
    store(args.weights + at, weights, left);
}

void lk_gpu_sgd(lk_device *device, const lk_sgd_args *args) {
    launch_each(lk_gpu_of(device), "run SGD", sgd_kernel, quads(args->count), *args);
}

static __global__ void combine_kernel(float *to, float a, const float *x, float b, const float *y,
                                      int64_t count) {
    int64_t at = thread_item() * QUAD, left = count - at;
    if (left <= 0) return;
    pack<float> first = load(x + at, left), second = load(y + at, left);
    float result[QUAD];
    for (int i = 0; i < QUAD; i++)
        result[i] = a * first[i] + b * second[i];
    store(to + at, result, left);
}

void lk_gpu_combine(lk_device *device, float *to, float a, const float *x, float b, const float *y,
                    int64_t count) {
    launch_each(lk_gpu_of(device), "combine ranges", combine_kernel, quads(count), to, a, x, b, y,
                count);
}

/* Stochastic rounding. One random word serves a thread's four elements, 16 bits each. */

struct int8_block {
    float scale;
    int8_t steps[LK_BLOCK];
};

static __device__ bool is_finite(uint32_t bits) {
    return (bits & 0x7fffffff) < 0x7f800000;
}

static __global__ void compress_bf16_kernel(uint16_t *to, const float *x, int64_t count,
                                            uint64_t key, int64_t first) {
    int64_t at = thread_item() * QUAD;
    if (at >= lk_round_up(count, LK_BLOCK)) return;
    pack<float> values = load(x + at, count - at);
    uint64_t random = lk_random_bits(key, (uint64_t)(first + at) / QUAD);
    for (int i = 0; i < QUAD; i++) {
        uint32_t bits = values.words[i], noise = (uint16_t)(random >> 16 * i);
        to[at + i] = is_finite(bits) ? (uint16_t)((bits + noise) >> 16) : 0x7fc0;
    }
}

static __global__ void compress_int8_kernel(int8_block *blocks, const float *x, int64_t count,
                                            uint64_t key, int64_t first) {
    int64_t at = thread_item() * QUAD;
    pack<float> values = load(x + at, count - at);
    float largest = 0;
    for (int i = 0; i < QUAD; i++)
        largest = is_finite(values.words[i]) ? fmaxf(largest, fabsf(values[i])) : INFINITY;
    largest = largest_of_lanes(largest, LK_BLOCK / QUAD);
    if (at >= lk_round_up(count, LK_BLOCK)) return;
    int8_block *block = blocks + at / LK_BLOCK;
    bool finite = largest < INFINITY, usable = finite && largest >= 1e-35F;
    if (at % LK_BLOCK == 0)
        block->scale = usable ? largest / 127 : __uint_as_float(finite ? 0 : 0x7fc00000);
    uint64_t random = lk_random_bits(key, (uint64_t)(first + at) / QUAD);
    for (int i = 0; i < QUAD; i++) {
        /* Shifted above zero, so that truncation rounds down. */
        float noise = (float)(uint16_t)(random >> 16 * i) * 0x1p-16F + 128;
        int step = usable ? (int)(values[i] * (127 / largest) + noise) - 128 : 0;
        block->steps[at % LK_BLOCK + i] = (int8_t)(step > 127 ? 127 : step);
    }
}

void lk_gpu_compress(lk_device *device, lk_block_format format, void *blocks, const float *x,
                     int64_t count, uint64_t key, int64_t first) {
    int64_t items = quads(lk_round_up(count, LK_BLOCK));
    if (format == LK_BF16_BLOCKS)
        launch_each(lk_gpu_of(device), "compress", compress_bf16_kernel, items, (uint16_t *)blocks,
                    x, count, key, first);
    else
        launch_each(lk_gpu_of(device), "compress", compress_int8_kernel, items,
                    (int8_block *)blocks, x, count, key, first);
}

static __global__ void expand_kernel(lk_block_format format, float *to, const void *blocks,
                                     int64_t count, bool add, float scale) {
    int64_t at = thread_item() * QUAD, left = count - at;
    if (left <= 0) return;
    pack<float> old = load(to + at, add ? left : 0);
    float values[QUAD];
    for (int i = 0; i < QUAD; i++) {
        if (format == LK_BF16_BLOCKS) {
            values[i] = widen(((const lk_bf16 *)blocks)[at + i]);
        } else {
            const int8_block *block = (const int8_block *)blocks + at / LK_BLOCK;
            values[i] = (float)block->steps[at % LK_BLOCK + i] * block->scale;
        }
        values[i] = (add ? old[i] + values[i] : values[i]) * scale;
    }
    store(to + at, values, left);
}

void lk_gpu_expand(lk_device *device, lk_block_format format, float *to, const void *blocks,
                   int64_t count, bool add, float scale) {
    launch_each(lk_gpu_of(device), "expand", expand_kernel, quads(count), format, to, blocks, count,
                add, scale);
}
