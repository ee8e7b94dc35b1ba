#include "model/parameters.h"

#include <math.h>
#include <stdio.h>

static const float initial_deviation = 0.02F;

typedef struct block_names {
    const char *norm, *inputs[LK_MAX_LINEAR_PARTS], *output;
} block_names;

typedef struct family_names {
    const char *tokens, *positions, *layers, *query_norm, *key_norm, *final_norm, *head;
    block_names attention, mlp;
} family_names;

static const family_names llama_names = {
    .tokens = "model.embed_tokens",
    .layers = "model.layers",
    .attention = {"input_layernorm",
                  {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                  "self_attn.o_proj"},
    .query_norm = "self_attn.q_norm",
    .key_norm = "self_attn.k_norm",
    .mlp = {"post_attention_layernorm", {"mlp.gate_proj", "mlp.up_proj"}, "mlp.down_proj"},
    .final_norm = "model.norm",
    .head = "lm_head"};

static const family_names gpt2_names = {.tokens = "transformer.wte",
                                        .positions = "transformer.wpe",
                                        .layers = "transformer.h",
                                        .attention = {"ln_1", {"attn.c_attn"}, "attn.c_proj"},
                                        .mlp = {"ln_2", {"mlp.c_fc"}, "mlp.c_proj"},
                                        .final_norm = "transformer.ln_f",
                                        .head = "lm_head"};

typedef struct declarer {
    const lk_model_config *config;
    const family_names *names;
    char prefix[32]; /* of the names in this module */
    int tensor_count;
    lk_declaration module;
} declarer;

static void declare(declarer *self, const char *stem, const char *suffix, lk_parameter parameter) {
    snprintf(parameter.name, sizeof parameter.name, "%s%s.%s", self->prefix, stem, suffix);
    parameter.tensor = self->tensor_count++;
    self->module.parameters[self->module.count++] = parameter;
}

static void declare_matrix(declarer *self, lk_role role, const char *stem, int64_t rows,
                           int64_t columns, float deviation) {
    declare(
        self, stem, "weight",
        (lk_parameter){role, .dimensions = 2, .shape = {rows, columns}, .deviation = deviation});
}

static void declare_gain(declarer *self, lk_role role, const char *stem, int64_t width) {
    declare(self, stem, "weight",
            (lk_parameter){role, .dimensions = 1, .shape = {width}, .mean = 1});
}

static void declare_bias(declarer *self, lk_role role, const char *stem, int64_t width) {
    declare(self, stem, "bias", (lk_parameter){role, .dimensions = 1, .shape = {width}});
}

static void declare_projection(declarer *self, lk_role role, const char *stem, int64_t inputs,
                               int64_t outputs, float deviation) {
    if (self->config->input_major)
        declare_matrix(self, role, stem, inputs, outputs, deviation);
    else
        declare_matrix(self, role, stem, outputs, inputs, deviation);
}

static void declare_norm(declarer *self, const char *stem) {
    declare_gain(self, LK_NORM_GAIN, stem, self->config->hidden);
    if (self->config->norm == LK_NORM_LAYER)
        declare_bias(self, LK_NORM_BIAS, stem, self->config->hidden);
}

static void declare_embedding(declarer *self) {
    const lk_model_config *config = self->config;
    declare_matrix(self, LK_TOKEN_TABLE, self->names->tokens, config->vocabulary, config->hidden,
                   initial_deviation);
    if (config->learned_positions)
        declare_matrix(self, LK_POSITION_TABLE, self->names->positions, config->max_positions,
                       config->hidden, initial_deviation);
}

static void declare_block(declarer *self, lk_module_kind kind, int layer) {
    const lk_model_config *config = self->config;
    bool attention = kind == LK_ATTENTION_MODULE;
    const block_names *names = attention ? &self->names->attention : &self->names->mlp;
    snprintf(self->prefix, sizeof self->prefix, "%s.%d.", self->names->layers, layer);

    declare_norm(self, names->norm);
    int64_t outputs[LK_MAX_LINEAR_PARTS];
    int parts = lk_input_parts(config, kind, outputs);
    for (int part = 0; part < parts; part++) {
        declare_projection(self, LK_INPUT_WEIGHT + part, names->inputs[part], config->hidden,
                           outputs[part], initial_deviation);
        if (attention ? config->qkv_bias : config->mlp_bias)
            declare_bias(self, LK_INPUT_BIAS + part, names->inputs[part], outputs[part]);
    }
    if (attention && config->qk_norm) {
        declare_gain(self, LK_QUERY_GAIN, self->names->query_norm, config->head_size);
        declare_gain(self, LK_KEY_GAIN, self->names->key_norm, config->head_size);
    }
    /* Smaller, so that the residual stream's variance does not grow with depth. */
    float deviation = initial_deviation / sqrtf((float)(2 * config->layers));
    declare_projection(self, LK_OUTPUT_WEIGHT, names->output,
                       attention ? lk_query_width(config) : config->ffn, config->hidden, deviation);
    if (attention ? config->attention_output_bias : config->mlp_bias)
        declare_bias(self, LK_OUTPUT_BIAS, names->output, config->hidden);
}

static void declare_head(declarer *self) {
    const lk_model_config *config = self->config;
    declare_norm(self, self->names->final_norm);
    if (config->tied_head)
        self->module.parameters[self->module.count++] =
            (lk_parameter){LK_OUTPUT_WEIGHT, .tensor = 0, .tied = true};
    else
        declare_matrix(self, LK_OUTPUT_WEIGHT, self->names->head, config->vocabulary,
                       config->hidden, initial_deviation);
}

lk_declaration lk_declare_module(const lk_model_config *config, int module, int *tensor_count) {
    declarer self = {.config = config,
                     .names = config->family == LK_GPT2 ? &gpt2_names : &llama_names,
                     .tensor_count = *tensor_count};
    lk_module_kind kind = lk_kind_of_module(config, module);
    if (kind == LK_EMBEDDING_MODULE)
        declare_embedding(&self);
    else if (kind == LK_HEAD_MODULE)
        declare_head(&self);
    else
        declare_block(&self, kind, (module - 1) / 2);
    *tensor_count = self.tensor_count;
    return self.module;
}

int lk_module_count(const lk_model_config *config) {
    return 2 * (int)config->layers + 2;
}

lk_module_kind lk_kind_of_module(const lk_model_config *config, int module) {
    if (module == 0) return LK_EMBEDDING_MODULE;
    if (module == lk_module_count(config) - 1) return LK_HEAD_MODULE;
    return module % 2 ? LK_ATTENTION_MODULE : LK_MLP_MODULE;
}

int64_t lk_parameter_count(const lk_model_config *config) {
    int64_t count = 0;
    for (int module = 0, tensors = 0; module < lk_module_count(config); module++) {
        lk_declaration declared = lk_declare_module(config, module, &tensors);
        for (int i = 0; i < declared.count; i++) {
            const lk_parameter *parameter = &declared.parameters[i];
            count += parameter->shape[0] * (parameter->dimensions == 2 ? parameter->shape[1] : 1);
        }
    }
    return count;
}

int lk_input_parts(const lk_model_config *config, lk_module_kind kind,
                   int64_t outputs[LK_MAX_LINEAR_PARTS]) {
    if (kind == LK_MLP_MODULE) {
        outputs[0] = outputs[1] = config->ffn;
        return config->activation == LK_SWIGLU ? 2 : 1;
    }
    outputs[0] = config->fused_qkv ? lk_qkv_width(config) : lk_query_width(config);
    outputs[1] = outputs[2] = lk_key_width(config);
    return config->fused_qkv ? 1 : 3;
}
