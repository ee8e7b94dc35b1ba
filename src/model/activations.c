#include "model/activations.h"

#include <inttypes.h>

#include "base/integers.h"
#include "model/parameters.h"

enum { ALIGNMENT = 256 };

/* Far beyond any machine, and far enough below 2^63 for callers to add to it. */
static const int64_t max_bytes = (int64_t)1 << 58;

/* Hands out consecutive pieces of `memory`, or only adds up their sizes if that is NULL. */
typedef struct carver {
    char *memory;
    lk_number_type type;
    int64_t bytes; /* stops growing soon after max_bytes */
} carver;

/* [rows, width]. The limits on both keep the product within 2^59 bytes. */
static void *carve_as(carver *from, lk_number_type type, int64_t rows, int64_t width) {
    void *piece = from->memory ? from->memory + from->bytes : NULL;
    if (from->bytes <= max_bytes)
        from->bytes += lk_round_up(lk_number_bytes(type, rows * width), ALIGNMENT);
    return piece;
}

static void *carve(carver *from, int64_t rows, int64_t width) {
    return carve_as(from, from->type, rows, width);
}

/* Floats or int32s. */
static void *carve_words(carver *from, int64_t rows, int64_t width) {
    return carve_as(from, LK_FP32, rows, width);
}

static bool trains(const lk_model_shape *shape) {
    return shape->use == LK_TRAIN || shape->use == LK_TRAIN_RECOMPUTE;
}

static lk_shared_activations carve_shared(carver *from, const lk_model_config *config,
                                          const lk_model_shape *shape) {
    int64_t rows = shape->rows, qkv = lk_qkv_width(config);
    lk_shared_activations shared = {0};
    shared.tokens = carve_words(from, rows, 1);
    if (shape->use == LK_GENERATE) {
        shared.positions = carve_words(from, shape->sequence, 1);
        shared.logits = carve_words(from, 1, config->vocabulary);
    } else {
        shared.positions = carve_words(from, rows, 1);
        shared.targets = carve_words(from, rows, 1);
        shared.losses = carve_words(from, rows, 1);
    }
    if (!config->learned_positions)
        shared.rope_table = carve_words(from, shape->sequence, config->head_size);
    shared.normed = carve(from, rows, config->hidden);
    if (config->qk_norm) shared.normed_heads = carve(from, rows, qkv);
    shared.activated = carve(from, rows, trains(shape) ? lk_max(config->ffn, qkv) : config->ffn);
    if (!trains(shape)) return shared;

    shared.dqkv = shared.activated;
    shared.dstream = carve(from, rows, config->hidden);
    shared.dattended = shared.dactivated = shared.dnormed = carve(
        from, lk_max(rows, 2), lk_max(lk_max(lk_query_width(config), config->ffn), config->hidden));
    return shared;
}

static void carve_attention(carver *from, const lk_model_config *config, int64_t rows,
                            lk_module_activations *module) {
    module->attended = carve(from, rows, lk_query_width(config));
    module->log_sums = carve_words(from, rows, config->heads);
}

/* `modules` may be NULL. */
static void carve_modules(carver *from, const lk_model_config *config, const lk_model_shape *shape,
                          lk_module_activations *modules) {
    int64_t rows = shape->rows, qkv = lk_qkv_width(config), expanded = lk_expanded_width(config);
    lk_module_activations current = {0};
    if (!trains(shape)) current.output = carve(from, rows, config->hidden);
    if (shape->use != LK_TRAIN) {
        current.projected = carve(from, rows, lk_max(qkv, expanded));
        carve_attention(from, config, rows, &current);
    }
    for (int module = 0; module < lk_module_count(config); module++) {
        lk_module_kind kind = lk_kind_of_module(config, module);
        current.input = current.output;
        if (trains(shape) && kind != LK_HEAD_MODULE)
            current.output = carve(from, rows, config->hidden);
        if (shape->use == LK_TRAIN && kind == LK_MLP_MODULE)
            current.projected = carve(from, rows, expanded);
        if (shape->use == LK_TRAIN && kind == LK_ATTENTION_MODULE) {
            current.projected = carve(from, rows, qkv);
            carve_attention(from, config, rows, &current);
        }
        if (shape->use == LK_GENERATE && kind == LK_ATTENTION_MODULE)
            current.cache = carve(from, shape->sequence, 2 * lk_key_width(config));
        if (modules) modules[module] = current;
    }
}

void lk_place_activations(const lk_model_config *config, const lk_model_shape *shape, void *memory,
                          lk_shared_activations *shared, lk_module_activations *modules) {
    carver from = {.memory = memory, .type = shape->type};
    *shared = carve_shared(&from, config, shape);
    carve_modules(&from, config, shape, modules);
}

lk_status lk_model_activation_bytes(const lk_model_config *config, const lk_model_shape *shape,
                                    int64_t *bytes) {
    LK_TRY(lk_model_config_check(config));
    if (shape->rows < 1 || shape->rows > INT32_MAX || shape->sequence < 1 ||
        shape->sequence > INT32_MAX)
        return lk_fail(LK_BAD_INPUT,
                       "a micro-batch of %" PRId64 " tokens in sequences of %" PRId64
                       " is out of range; --micro-batch-size times --seq-length must be 1 to %d",
                       shape->rows, shape->sequence, INT32_MAX);
    if (config->learned_positions && shape->sequence > config->max_positions)
        return lk_fail(LK_BAD_INPUT,
                       "--seq-length is %" PRId64 ", but the model has only %" PRId64
                       " positions; choose at most that",
                       shape->sequence, config->max_positions);
    carver from = {.type = shape->type};
    carve_shared(&from, config, shape);
    carve_modules(&from, config, shape, NULL);
    if (from.bytes > max_bytes)
        return lk_fail(LK_BAD_INPUT, "the activations would take more than 2^58 bytes; lower "
                                     "--micro-batch-size or --seq-length");
    *bytes = from.bytes;
    return lk_ok();
}

lk_device_limits lk_model_device_limits(const lk_model_config *config,
                                        const lk_model_shape *shape) {
    int64_t widest =
        lk_max(config->hidden, lk_max(lk_qkv_width(config), lk_expanded_width(config)));
    if (shape->use == LK_GENERATE) widest = lk_max(widest, config->vocabulary);
    return (lk_device_limits){.rows = shape->rows,
                              .sequence = shape->sequence,
                              .hidden = config->hidden,
                              .widest = widest,
                              .vocabulary = config->vocabulary,
                              .heads = config->heads,
                              .kv_heads = config->kv_heads,
                              .head_size = config->head_size,
                              .type = shape->type};
}

double lk_model_flops_per_token(const lk_model_config *config, const lk_model_shape *shape) {
    double layers = (double)config->layers, hidden = (double)config->hidden;
    double queries = (double)lk_query_width(config);
    double inputs = 2 * hidden * (double)(lk_qkv_width(config) + lk_expanded_width(config));
    double attention = 2 * queries * (double)shape->sequence; /* two products, half of the keys */
    double outputs = 2 * hidden * (queries + (double)config->ffn);
    double forward =
        layers * (inputs + attention + outputs) + 2 * hidden * (double)config->vocabulary;
    if (!trains(shape)) return forward;
    return 3 * forward + (shape->use == LK_TRAIN_RECOMPUTE ? layers * (inputs + attention) : 0);
}
