#include "device/reference/reference.h"

#include <stdlib.h>

#include "base/integers.h"
#include "device/host_flat.h"
#include "device/host_memory.h"

static void destroy(lk_device *device) {
    free(((lk_reference *)device)->scores);
    free(device);
}

static const lk_operations operations = {
    .allocate = lk_host_allocate,
    .release = lk_host_release,
    .upload = lk_host_transfer,
    .download = lk_host_transfer,
    .copy = lk_reference_copy,
    .zero = lk_reference_zero,
    .sum = lk_reference_sum,
    .sum_squares = lk_reference_sum_squares,
    .adamw = lk_reference_adamw,
    .sgd = lk_reference_sgd,
    .combine = lk_host_combine,
    .compress = lk_host_compress,
    .expand = lk_host_expand,
    .embed = lk_reference_embed,
    .embed_backward = lk_reference_embed_backward,
    .norm = lk_reference_norm,
    .norm_backward = lk_reference_norm_backward,
    .linear = lk_reference_linear,
    .linear_backward = lk_reference_linear_backward,
    .rope = lk_reference_rope,
    .attention = lk_reference_attention,
    .attention_backward = lk_reference_attention_backward,
    .activation = lk_reference_activation,
    .activation_backward = lk_reference_activation_backward,
    .head_loss = lk_reference_head_loss,
    .destroy = destroy,
};

int64_t lk_reference_scratch_bytes(const lk_device_config *config) {
    int64_t scores = lk_max(config->limits.sequence, config->limits.vocabulary);
    return lk_max(scores, 1) * (int64_t)sizeof(double);
}

lk_status lk_reference_create(const lk_device_config *config, lk_device **device) {
    lk_reference *reference = malloc(sizeof *reference);
    double *scores = malloc((size_t)lk_reference_scratch_bytes(config));
    if (!reference || !scores) {
        free(reference);
        free(scores);
        return lk_out_of_memory();
    }
    *reference = (lk_reference){{.ops = &operations, .name = "reference"}, scores};
    *device = &reference->device;
    return lk_ok();
}
