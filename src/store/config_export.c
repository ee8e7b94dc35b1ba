#include "store/config_json.h"

static const lk_size_names llama_sizes = {.layers = "num_hidden_layers",
                                          .hidden = "hidden_size",
                                          .heads = "num_attention_heads",
                                          .kv_heads = "num_key_value_heads",
                                          .head_size = "head_dim",
                                          .ffn = "intermediate_size",
                                          .vocabulary = "vocab_size",
                                          .max_positions = "max_position_embeddings"};

static const lk_size_names gpt2_sizes = {.layers = "n_layer",
                                         .hidden = "n_embd",
                                         .heads = "n_head",
                                         .kv_heads = "n_head",
                                         .head_size = "n_embd / n_head",
                                         .ffn = "n_inner",
                                         .vocabulary = "vocab_size",
                                         .max_positions = "n_positions"};

const lk_family_spelling *lk_spelling_of(lk_family family) {
    static const lk_family_spelling spellings[] = {
        [LK_LLAMA] = {"llama", "LlamaForCausalLM", "LlamaModel", &llama_sizes, "rms_norm_eps",
                      "hidden_act"},
        [LK_QWEN2] = {"qwen2", "Qwen2ForCausalLM", "Qwen2Model", &llama_sizes, "rms_norm_eps",
                      "hidden_act"},
        [LK_QWEN3] = {"qwen3", "Qwen3ForCausalLM", "Qwen3Model", &llama_sizes, "rms_norm_eps",
                      "hidden_act"},
        [LK_GPT2] = {"gpt2", "GPT2LMHeadModel", "GPT2Model", &gpt2_sizes, "layer_norm_epsilon",
                     "activation_function"}};
    return &spellings[family];
}

/* Takes `value`, which may be NULL. */
static bool set(json_t *json, const char *key, json_t *value) {
    return json_object_set_new(json, key, value) == 0;
}

/* The spelling of transformers 4, which version 5 reads too. */
static bool set_rope(json_t *json, const lk_rope_config *rope) {
    json_t *scaling =
        rope->factor == 0
            ? json_null()
            : json_pack("{s:s, s:f, s:f, s:f, s:I}", "rope_type", "llama3", "factor", rope->factor,
                        "low_freq_factor", rope->low_frequency_factor, "high_freq_factor",
                        rope->high_frequency_factor, "original_max_position_embeddings",
                        (json_int_t)rope->original_positions);
    return set(json, "rope_scaling", scaling) && set(json, "rope_theta", json_real(rope->theta));
}

static bool set_llama_keys(json_t *json, const lk_model_config *config) {
    return set(json, llama_sizes.kv_heads, json_integer(config->kv_heads)) &&
           set(json, llama_sizes.head_size, json_integer(config->head_size)) &&
           set(json, "pad_token_id",
               config->padding_token < 0 ? json_null() : json_integer(config->padding_token)) &&
           set_rope(json, &config->rope) &&
           (config->family == LK_QWEN2 ||
            set(json, "attention_bias", json_boolean(config->qkv_bias))) &&
           (config->family != LK_LLAMA || set(json, "mlp_bias", json_boolean(config->mlp_bias)));
}

static bool set_gpt2_keys(json_t *json) {
    return set(json, "attn_pdrop", json_real(0)) && set(json, "embd_pdrop", json_real(0)) &&
           set(json, "resid_pdrop", json_real(0));
}

json_t *lk_export_config(const lk_model_config *config) {
    const lk_family_spelling *spelling = lk_spelling_of(config->family);
    const lk_size_names *sizes = spelling->sizes;
    json_t *json = json_object();
    if (set(json, "model_type", json_string(spelling->model_type)) &&
        set(json, sizes->layers, json_integer(config->layers)) &&
        set(json, sizes->hidden, json_integer(config->hidden)) &&
        set(json, sizes->heads, json_integer(config->heads)) &&
        set(json, sizes->ffn, json_integer(config->ffn)) &&
        set(json, sizes->vocabulary, json_integer(config->vocabulary)) &&
        set(json, sizes->max_positions, json_integer(config->max_positions)) &&
        set(json, spelling->epsilon, json_real(config->norm_epsilon)) &&
        set(json, spelling->activation,
            json_string(config->activation == LK_SWIGLU ? "silu" : "gelu_new")) &&
        (config->family == LK_GPT2 ? set_gpt2_keys(json) : set_llama_keys(json, config)) &&
        lk_describe_exported_weights(config, json))
        return json;
    json_decref(json);
    return NULL;
}

bool lk_describe_exported_weights(const lk_model_config *config, json_t *json) {
    return set(json, "architectures",
               json_pack("[s]", lk_spelling_of(config->family)->architecture)) &&
           set(json, "tie_word_embeddings", json_boolean(config->tied_head)) &&
           set(json, "torch_dtype", json_string("float32")) &&
           set(json, "dtype", json_string("float32"));
}
