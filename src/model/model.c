/* The walk through the modules, borrowing each one's tensors in turn. */
#include "model/model.h"

#include <stdlib.h>

#include "base/integers.h"
#include "model/modules.h"
#include "model/rope.h"

enum { STAGED = 1024 }; /* values that pass through the stack on their way to the device */

/* A module's tensors, in the table's order. */
typedef struct members {
    int count;
    struct member {
        int tensor;
        lk_role role;
        bool tied;
    } list[LK_ROLES];
} members;

struct lk_model {
    lk_model_config config;
    lk_model_shape shape;
    lk_device *device;
    lk_tensor_access access;
    int head;                           /* the last module */
    int first_trained;                  /* no module before this one has a gradient */
    members *members;                   /* [modules] */
    lk_module_activations *activations; /* [modules] */
    lk_shared_activations shared;
    void *memory; /* on the device; holds all activations */
    int64_t bytes;
};

static void list_members(lk_model *model) {
    for (int index = 0, tensor_count = 0; index <= model->head; index++) {
        lk_declaration declared = lk_declare_module(&model->config, index, &tensor_count);
        model->members[index].count = declared.count;
        for (int i = 0; i < declared.count; i++) {
            const lk_parameter *parameter = &declared.parameters[i];
            model->members[index].list[i] =
                (struct member){parameter->tensor, parameter->role, parameter->tied};
        }
    }
}

static void upload_rope_table(const lk_model *model) {
    lk_device *device = model->device;
    int64_t size = model->config.head_size;
    float frequencies[LK_MAX_HEAD_SIZE / 2], row[LK_MAX_HEAD_SIZE];
    lk_rope_frequencies(&model->config.rope, size, frequencies);
    for (int64_t position = 0; position < model->shape.sequence; position++) {
        lk_rope_row(frequencies, size, position, row);
        device->ops->upload(device, model->shared.rope_table + position * size, row,
                            size * (int64_t)sizeof *row);
    }
}

static void upload_counting_positions(const lk_model *model) {
    lk_device *device = model->device;
    int32_t positions[STAGED];
    for (int64_t first = 0; first < model->shape.sequence; first += STAGED) {
        int64_t count = lk_min(STAGED, model->shape.sequence - first);
        for (int64_t i = 0; i < count; i++)
            positions[i] = (int32_t)(first + i);
        device->ops->upload(device, model->shared.positions + first, positions,
                            count * (int64_t)sizeof *positions);
    }
}

lk_status lk_model_create(const lk_model_config *config, const lk_model_shape *shape,
                          lk_device *device, const lk_tensor_access *access, lk_model **model) {
    *model = NULL;
    int64_t bytes;
    LK_TRY(lk_model_activation_bytes(config, shape, &bytes));
    lk_model *made = malloc(sizeof *made);
    if (!made) return lk_out_of_memory();
    int modules = lk_module_count(config);
    *made = (lk_model){.config = *config,
                       .shape = *shape,
                       .device = device,
                       .access = *access,
                       .head = modules - 1,
                       .members = calloc((size_t)modules, sizeof *made->members),
                       .activations = calloc((size_t)modules, sizeof *made->activations),
                       .memory = device->ops->allocate(device, bytes),
                       .bytes = bytes};
    if (!made->members || !made->activations || !made->memory) {
        lk_model_destroy(made);
        return lk_device_is_full(
            device, bytes, "activations; lower --micro-batch-size, or use --recompute-activations");
    }
    list_members(made);
    lk_place_activations(config, shape, made->memory, &made->shared, made->activations);
    if (!config->learned_positions) upload_rope_table(made);
    if (shape->use == LK_GENERATE) upload_counting_positions(made);
    *model = made;
    return lk_ok();
}

void lk_model_destroy(lk_model *model) {
    if (!model) return;
    model->device->ops->release(model->device, model->memory, model->bytes);
    free(model->activations);
    free(model->members);
    free(model);
}

void lk_model_skip_frozen(lk_model *model, const lk_tensor_table *table) {
    for (model->first_trained = 0; model->first_trained < model->head; model->first_trained++) {
        const members *module = &model->members[model->first_trained];
        for (int i = 0; i < module->count; i++)
            if (!table->tensors[module->list[i].tensor].frozen) return;
    }
}

/* Borrowing. Weights go in the table's order, and gradients in its reverse. */

static lk_module empty_module(const lk_model *model, int index) {
    return (lk_module){.kind = lk_kind_of_module(&model->config, index),
                       .own = &model->activations[index]};
}

static bool acquire_weights(const lk_model *model, int index, lk_module *module) {
    const lk_tensor_access *access = &model->access;
    for (int i = 0; i < model->members[index].count; i++) {
        struct member member = model->members[index].list[i];
        if (!access->acquire_weights(access->context, member.tensor, &module->weights[member.role]))
            return false;
    }
    return true;
}

static bool release_weights(const lk_model *model, int index) {
    const lk_tensor_access *access = &model->access;
    for (int i = 0; i < model->members[index].count; i++)
        if (!access->release_weights(access->context, model->members[index].list[i].tensor))
            return false;
    return true;
}

static bool acquire_gradients(const lk_model *model, int index, lk_module *module) {
    const lk_tensor_access *access = &model->access;
    for (int i = model->members[index].count - 1; i >= 0; i--) {
        struct member member = model->members[index].list[i];
        if (!access->acquire_gradient(access->context, member.tensor,
                                      &module->gradients[member.role]))
            return false;
    }
    return true;
}

static bool mark_gradients_ready(const lk_model *model, int index, const lk_module *module) {
    const lk_tensor_access *access = &model->access;
    for (int i = model->members[index].count - 1; i >= 0; i--) {
        struct member member = model->members[index].list[i];
        bool complete = module->gradients[member.role] && !member.tied;
        if (complete && !access->mark_gradient_ready(access->context, member.tensor)) return false;
    }
    return true;
}

/* The passes */

static lk_pass start_pass(const lk_model *model, const int32_t *tokens, int64_t rows,
                          int64_t past) {
    lk_device *device = model->device;
    device->ops->upload(device, model->shared.tokens, tokens, rows * (int64_t)sizeof *tokens);
    return (lk_pass){.config = &model->config,
                     .device = device,
                     .use = model->shape.use,
                     .type = model->shape.type,
                     .shared = &model->shared,
                     .rows = rows,
                     .past = past,
                     .positions = model->shared.positions + past};
}

static lk_pass start_batch(const lk_model *model, const lk_micro_batch *batch) {
    lk_device *device = model->device;
    int64_t bytes = batch->rows * (int64_t)sizeof(int32_t);
    device->ops->upload(device, model->shared.positions, batch->positions, bytes);
    device->ops->upload(device, model->shared.targets, batch->targets, bytes);
    return start_pass(model, batch->tokens, batch->rows, 0);
}

/* Runs every module but the head, and acquires the head's weights. */
static bool forward_to_head(const lk_model *model, const lk_pass *pass, lk_module *head) {
    for (int index = 0; index < model->head; index++) {
        lk_module module = empty_module(model, index);
        if (!acquire_weights(model, index, &module)) return false;
        if (module.kind == LK_EMBEDDING_MODULE)
            lk_embedding_forward(pass, &module);
        else
            lk_block_forward(pass, &module);
        if (!release_weights(model, index)) return false;
    }
    *head = empty_module(model, model->head);
    return acquire_weights(model, model->head, head);
}

static bool backward_from_head(const lk_model *model, const lk_pass *pass) {
    for (int index = model->head - 1; index > 0; index--) {
        lk_module block = empty_module(model, index);
        if (!acquire_weights(model, index, &block) || !acquire_gradients(model, index, &block))
            return false;
        if (index >= model->first_trained) lk_block_backward(pass, &block);
        if (!mark_gradients_ready(model, index, &block) || !release_weights(model, index))
            return false;
    }
    lk_module embedding = empty_module(model, 0);
    if (!acquire_gradients(model, 0, &embedding)) return false;
    lk_embedding_backward(pass, &embedding);
    return mark_gradients_ready(model, 0, &embedding);
}

bool lk_model_train(lk_model *model, const lk_micro_batch *batch, float scale) {
    lk_pass pass = start_batch(model, batch);
    lk_module head;
    if (!forward_to_head(model, &pass, &head) || !acquire_gradients(model, model->head, &head))
        return false;
    lk_head_losses_and_backward(&pass, &head, scale);
    return mark_gradients_ready(model, model->head, &head) && release_weights(model, model->head) &&
           backward_from_head(model, &pass);
}

bool lk_model_evaluate(lk_model *model, const lk_micro_batch *batch) {
    lk_pass pass = start_batch(model, batch);
    lk_module head;
    if (!forward_to_head(model, &pass, &head)) return false;
    lk_head_losses(&pass, &head);
    return release_weights(model, model->head);
}

const float *lk_model_losses(const lk_model *model) {
    return model->shared.losses;
}

bool lk_model_predict(lk_model *model, const int32_t *tokens, int64_t count, int64_t past,
                      float *logits) {
    lk_pass pass = start_pass(model, tokens, count, past);
    lk_module head;
    if (!forward_to_head(model, &pass, &head)) return false;
    lk_head_logits(&pass, &head);
    model->device->ops->download(model->device, logits, model->shared.logits,
                                 model->config.vocabulary * (int64_t)sizeof *logits);
    return release_weights(model, model->head);
}
