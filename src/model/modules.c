/* The attention and MLP blocks, and the head. */
#include "model/modules.h"

#include <stddef.h>

static void *skip(const lk_pass *pass, const void *numbers, int64_t count) {
    return lk_skip(pass->type, numbers, count);
}

/* The arguments of each operation, which forward and backward share */

static lk_norm_args input_norm(const lk_pass *pass, const lk_module *module) {
    const lk_model_config *config = pass->config;
    return (lk_norm_args){.kind = config->norm,
                          .rows = pass->rows,
                          .groups = 1,
                          .width = config->hidden,
                          .stride = config->hidden,
                          .epsilon = (float)config->norm_epsilon,
                          .x = module->own->input,
                          .gain = module->weights[LK_NORM_GAIN],
                          .bias = module->weights[LK_NORM_BIAS],
                          .type = pass->type};
}

static lk_linear_part linear_part(const lk_module *module, int64_t outputs, lk_role weight,
                                  lk_role bias) {
    return (lk_linear_part){.outputs = outputs,
                            .weight = module->weights[weight],
                            .bias = module->weights[bias],
                            .dweight = module->gradients[weight],
                            .dbias = module->gradients[bias]};
}

static lk_linear_args input_projection(const lk_pass *pass, const lk_module *module) {
    int64_t outputs[LK_MAX_LINEAR_PARTS];
    lk_linear_args linear = {.rows = pass->rows,
                             .inputs = pass->config->hidden,
                             .x = pass->shared->normed,
                             .input_major = pass->config->input_major,
                             .part_count = lk_input_parts(pass->config, module->kind, outputs),
                             .type = pass->type};
    for (int part = 0; part < linear.part_count; part++)
        linear.parts[part] =
            linear_part(module, outputs[part], LK_INPUT_WEIGHT + part, LK_INPUT_BIAS + part);
    return linear;
}

static lk_linear_args output_projection(const lk_pass *pass, const lk_module *module) {
    const lk_model_config *config = pass->config;
    bool attention = module->kind == LK_ATTENTION_MODULE;
    return (lk_linear_args){
        .rows = pass->rows,
        .inputs = attention ? lk_query_width(config) : config->ffn,
        .x = attention ? module->own->attended : pass->shared->activated,
        .input_major = config->input_major,
        .part_count = 1,
        .parts = {linear_part(module, config->hidden, LK_OUTPUT_WEIGHT, LK_OUTPUT_BIAS)},
        .type = pass->type};
}

static lk_activation_args activation(const lk_pass *pass, const lk_module *module) {
    return (lk_activation_args){pass->config->activation, pass->rows, pass->config->ffn,
                                module->own->projected, pass->type};
}

/* `gain` is LK_QUERY_GAIN or LK_KEY_GAIN. */
static lk_norm_args head_norm(const lk_pass *pass, const lk_module *module, lk_role gain) {
    const lk_model_config *config = pass->config;
    bool keys = gain == LK_KEY_GAIN;
    return (lk_norm_args){.kind = LK_NORM_RMS,
                          .rows = pass->rows,
                          .groups = keys ? config->kv_heads : config->heads,
                          .width = config->head_size,
                          .stride = lk_qkv_width(config),
                          .epsilon = (float)config->norm_epsilon,
                          .x =
                              skip(pass, module->own->projected, keys ? lk_query_width(config) : 0),
                          .gain = module->weights[gain],
                          .type = pass->type};
}

/* Queries and keys lie side by side, so one call rotates both. */
static lk_rope_args rotation(const lk_pass *pass) {
    const lk_model_config *config = pass->config;
    return (lk_rope_args){.rows = pass->rows,
                          .heads = config->heads + config->kv_heads,
                          .head_size = config->head_size,
                          .stride = lk_qkv_width(config),
                          .positions = pass->positions,
                          .table = pass->shared->rope_table,
                          .type = pass->type};
}

/* [rows, qkv width]. Backward needs the input of the heads' norms, so those do not overwrite it. */
static void *queries_and_keys(const lk_pass *pass, const lk_module *module) {
    return pass->config->qk_norm ? pass->shared->normed_heads : module->own->projected;
}

static lk_attention_args attention(const lk_pass *pass, const lk_module *module) {
    const lk_model_config *config = pass->config;
    int64_t queries = lk_query_width(config), keys = lk_key_width(config);
    return (lk_attention_args){.rows = pass->rows,
                               .heads = config->heads,
                               .kv_heads = config->kv_heads,
                               .head_size = config->head_size,
                               .stride = lk_qkv_width(config),
                               .positions = pass->positions,
                               .q = queries_and_keys(pass, module),
                               .k = skip(pass, queries_and_keys(pass, module), queries),
                               .v = skip(pass, module->own->projected, queries + keys),
                               .out = module->own->attended,
                               .log_sums = module->own->log_sums,
                               .type = pass->type};
}

/* Attention: from `projected` to `attended` */

static void prepare_queries_and_keys(const lk_pass *pass, const lk_module *module) {
    lk_device *device = pass->device;
    void *prepared = queries_and_keys(pass, module);
    if (pass->config->qk_norm) {
        lk_norm_args queries = head_norm(pass, module, LK_QUERY_GAIN);
        lk_norm_args keys = head_norm(pass, module, LK_KEY_GAIN);
        device->ops->norm(device, &queries, prepared);
        device->ops->norm(device, &keys, skip(pass, prepared, lk_query_width(pass->config)));
    }
    lk_rope_args rope = rotation(pass);
    if (!pass->config->learned_positions) device->ops->rope(device, &rope, false, prepared);
}

static void append_to_cache(const lk_pass *pass, const lk_attention_args *fresh, void *cache) {
    lk_device *device = pass->device;
    int64_t keys = lk_key_width(pass->config), bytes = lk_number_bytes(pass->type, keys);
    for (int64_t row = 0; row < pass->rows; row++) {
        void *entry = skip(pass, cache, (pass->past + row) * 2 * keys); /* [2, key width] */
        device->ops->copy(device, entry, skip(pass, fresh->k, row * fresh->stride), bytes);
        device->ops->copy(device, skip(pass, entry, keys),
                          skip(pass, fresh->v, row * fresh->stride), bytes);
    }
}

/* One query at a time: the cache holds no queries, so its rows have another stride than theirs. */
static void attend_to_cache(const lk_pass *pass, const lk_attention_args *fresh,
                            const void *cache) {
    lk_attention_args one = *fresh;
    one.rows = 1;
    one.stride = 2 * lk_key_width(pass->config);
    one.k = cache;
    one.v = skip(pass, cache, lk_key_width(pass->config));
    for (int64_t row = 0; row < pass->rows; row++) {
        one.past = pass->past + row;
        one.positions = fresh->positions + row;
        one.q = skip(pass, fresh->q, row * fresh->stride);
        one.out = skip(pass, fresh->out, row * lk_query_width(pass->config));
        pass->device->ops->attention(pass->device, &one);
    }
}

static void attention_forward(const lk_pass *pass, const lk_module *module) {
    prepare_queries_and_keys(pass, module);
    lk_attention_args heads = attention(pass, module);
    if (pass->use == LK_GENERATE) append_to_cache(pass, &heads, module->own->cache);
    if (pass->past > 0)
        attend_to_cache(pass, &heads, module->own->cache);
    else
        pass->device->ops->attention(pass->device, &heads);
}

/* From shared->dattended to shared->dqkv. */
static void attention_backward(const lk_pass *pass, const lk_module *module) {
    const lk_model_config *config = pass->config;
    lk_device *device = pass->device;
    void *dq = pass->shared->dqkv;                     /* [rows, query width], strided */
    void *dk = skip(pass, dq, lk_query_width(config)); /* [rows, key width], strided */
    void *dv = skip(pass, dk, lk_key_width(config));   /* [rows, key width], strided */
    lk_attention_args heads = attention(pass, module);
    device->ops->attention_backward(device, &heads, pass->shared->dattended, dq, dk, dv);
    lk_rope_args rope = rotation(pass);
    if (!config->learned_positions) device->ops->rope(device, &rope, true, dq);
    if (config->qk_norm) {
        float *const *gradients = module->gradients;
        lk_norm_args keys = head_norm(pass, module, LK_KEY_GAIN);
        lk_norm_args queries = head_norm(pass, module, LK_QUERY_GAIN);
        device->ops->norm_backward(device, &keys, dk, false, dk, gradients[LK_KEY_GAIN], NULL);
        device->ops->norm_backward(device, &queries, dq, false, dq, gradients[LK_QUERY_GAIN], NULL);
    }
}

/* A block: output = input + project(transform(project(norm(input)))) */

static void normalize(const lk_pass *pass, const lk_module *module) {
    lk_norm_args norm = input_norm(pass, module);
    pass->device->ops->norm(pass->device, &norm, pass->shared->normed);
}

/* From shared->dnormed into shared->dstream. */
static void normalize_backward(const lk_pass *pass, const lk_module *module, bool add) {
    lk_norm_args norm = input_norm(pass, module);
    pass->device->ops->norm_backward(pass->device, &norm, pass->shared->dnormed, add,
                                     pass->shared->dstream, module->gradients[LK_NORM_GAIN],
                                     module->gradients[LK_NORM_BIAS]);
}

static void activate(const lk_pass *pass, const lk_module *module) {
    lk_activation_args function = activation(pass, module);
    pass->device->ops->activation(pass->device, &function, pass->shared->activated);
}

/* All of a block but its output projection, whose result backward does not read. */
static void transform_input(const lk_pass *pass, const lk_module *module) {
    normalize(pass, module);
    lk_linear_args input = input_projection(pass, module);
    pass->device->ops->linear(pass->device, &input, NULL, module->own->projected);
    if (module->kind == LK_ATTENTION_MODULE)
        attention_forward(pass, module);
    else
        activate(pass, module);
}

void lk_block_forward(const lk_pass *pass, const lk_module *module) {
    transform_input(pass, module);
    lk_linear_args output = output_projection(pass, module);
    pass->device->ops->linear(pass->device, &output, module->own->input, module->own->output);
}

/* Brings back what backward reads and later modules have overwritten. */
static void restore_activations(const lk_pass *pass, const lk_module *module) {
    if (pass->use == LK_TRAIN_RECOMPUTE) {
        transform_input(pass, module);
        return;
    }
    float *const *dinputs = &module->gradients[LK_INPUT_WEIGHT];
    if (dinputs[0] || dinputs[1] || dinputs[2]) normalize(pass, module);
    if (module->kind == LK_ATTENTION_MODULE && pass->config->qk_norm)
        prepare_queries_and_keys(pass, module);
}

/* From shared->dstream to the gradient of `projected`, in its place. The activation's backward
 * also brings back its output, so the projection's own gradients wait for that. */
static void mlp_backward(const lk_pass *pass, const lk_module *module) {
    const lk_shared_activations *shared = pass->shared;
    lk_device *device = pass->device;
    lk_linear_args output = output_projection(pass, module), frozen = output;
    frozen.parts[0].dweight = frozen.parts[0].dbias = NULL;
    device->ops->linear_backward(device, &frozen, shared->dstream, shared->dactivated);
    lk_activation_args function = activation(pass, module);
    device->ops->activation_backward(device, &function, shared->dactivated, module->own->projected,
                                     output.parts[0].dweight ? shared->activated : NULL);
    device->ops->linear_backward(device, &output, shared->dstream, NULL);
}

void lk_block_backward(const lk_pass *pass, const lk_module *module) {
    const lk_shared_activations *shared = pass->shared;
    lk_device *device = pass->device;
    restore_activations(pass, module);
    const void *dprojected; /* the shape of `projected` */
    if (module->kind == LK_ATTENTION_MODULE) {
        lk_linear_args output = output_projection(pass, module);
        device->ops->linear_backward(device, &output, shared->dstream, shared->dattended);
        attention_backward(pass, module);
        dprojected = shared->dqkv;
    } else {
        mlp_backward(pass, module);
        dprojected = module->own->projected;
    }
    lk_linear_args input = input_projection(pass, module);
    device->ops->linear_backward(device, &input, dprojected, shared->dnormed);
    normalize_backward(pass, module, true);
}

/* The final norm and the head */

static lk_head_args cross_entropy(const lk_pass *pass, const lk_module *module) {
    return (lk_head_args){.rows = pass->rows,
                          .width = pass->config->hidden,
                          .vocabulary = pass->config->vocabulary,
                          .x = pass->shared->normed,
                          .weight = module->weights[LK_OUTPUT_WEIGHT],
                          .targets = pass->shared->targets,
                          .losses = pass->shared->losses,
                          .type = pass->type};
}

void lk_head_losses(const lk_pass *pass, const lk_module *module) {
    normalize(pass, module);
    lk_head_args head = cross_entropy(pass, module);
    pass->device->ops->head_loss(pass->device, &head);
}

void lk_head_losses_and_backward(const lk_pass *pass, const lk_module *module, float scale) {
    normalize(pass, module);
    lk_head_args head = cross_entropy(pass, module);
    head.scale = scale;
    head.dx = pass->shared->dnormed;
    head.dweight = module->gradients[LK_OUTPUT_WEIGHT];
    pass->device->ops->head_loss(pass->device, &head);
    normalize_backward(pass, module, false);
}

void lk_head_logits(const lk_pass *pass, const lk_module *module) {
    const lk_model_config *config = pass->config;
    lk_device *device = pass->device;
    lk_norm_args last = input_norm(pass, module);
    last.x = skip(pass, last.x, (pass->rows - 1) * config->hidden);
    last.rows = 1;
    device->ops->norm(device, &last, pass->shared->normed);
    lk_linear_args head = {
        .rows = 1,
        .inputs = config->hidden,
        .x = pass->shared->normed,
        .part_count = 1,
        .parts = {linear_part(module, config->vocabulary, LK_OUTPUT_WEIGHT, LK_OUTPUT_BIAS)}};
    device->ops->linear(device, &head, NULL, pass->shared->logits);
}
