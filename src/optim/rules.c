#include "optim/rules.h"

#include <math.h>
#include <stddef.h>

#include "base/elementary.h"

static bool is_fraction(double value) {
    return value >= 0 && value < 1;
}

lk_status lk_optimizer_check(const lk_optimizer *optimizer) {
    if (!(optimizer->max_gradient_norm >= 0))
        return lk_fail(LK_BAD_INPUT, "max_gradient_norm must not be negative");
    switch (optimizer->kind) {
    case LK_MUON:
        if (!is_fraction(optimizer->momentum))
            return lk_fail(LK_BAD_INPUT, "Muon needs a momentum in [0, 1)");
        /* fall through */
    case LK_ADAMW:
        if (is_fraction(optimizer->beta1) && is_fraction(optimizer->beta2) &&
            (float)optimizer->epsilon > 0)
            return lk_ok();
        return lk_fail(LK_BAD_INPUT, "AdamW needs betas in [0, 1) and an epsilon above 0");
    case LK_SGD:
        if (is_fraction(optimizer->momentum)) return lk_ok();
        return lk_fail(LK_BAD_INPUT, "SGD needs a momentum in [0, 1)");
    case LK_CUSTOM_RULE:
        if (optimizer->custom.name && optimizer->custom.update) return lk_ok();
        return lk_fail(LK_BAD_INPUT, "a custom update rule needs a name and a function");
    }
    return lk_fail(LK_BAD_INPUT, "there is no optimizer of kind %d", (int)optimizer->kind);
}

const char *lk_optimizer_name(const lk_optimizer *optimizer) {
    if (optimizer->kind == LK_CUSTOM_RULE) return optimizer->custom.name;
    if (optimizer->kind == LK_MUON) return "muon";
    return optimizer->kind == LK_ADAMW ? "adamw" : "sgd";
}

/* The built-in rules' states have PyTorch's names. */
const char *lk_optimizer_state_name(const lk_optimizer *optimizer, bool orthogonalized, int state) {
    static const char *const adamw[LK_MAX_STATES] = {"exp_avg", "exp_avg_sq"};
    if (optimizer->kind == LK_CUSTOM_RULE) return optimizer->custom.state_names[state];
    if (optimizer->kind != LK_SGD && !orthogonalized) return adamw[state];
    return state == 0 && (orthogonalized || optimizer->momentum > 0) ? "momentum_buffer" : NULL;
}

int lk_optimizer_state_count(const lk_optimizer *optimizer) {
    int count = 0;
    while (count < LK_MAX_STATES && lk_optimizer_state_name(optimizer, false, count))
        count++;
    return count;
}

float lk_clipping_scale(const lk_optimizer *optimizer, double gradient_norm) {
    double scale = optimizer->max_gradient_norm / (gradient_norm + 1e-6);
    return optimizer->max_gradient_norm > 0 && scale < 1 ? (float)scale : 1;
}

static void apply_adamw(const lk_optimizer *adamw, lk_device *device, const lk_update *update) {
    double mean_correction = 1 - lk_integer_power(adamw->beta1, update->number);
    double square_correction = 1 - lk_integer_power(adamw->beta2, update->number);
    lk_adamw_args args = {.count = update->count,
                          .weights = update->weights,
                          .mean = update->states[0],
                          .square = update->states[1],
                          .gradient = update->gradient,
                          .gradient_scale = update->gradient_scale,
                          .beta1 = (float)adamw->beta1,
                          .one_minus_beta1 = (float)(1 - adamw->beta1),
                          .beta2 = (float)adamw->beta2,
                          .one_minus_beta2 = (float)(1 - adamw->beta2),
                          .decay = (float)(1 - update->lr * update->weight_decay),
                          .step_size = (float)(update->lr / mean_correction),
                          .square_scale = (float)(1 / sqrt(square_correction)),
                          .epsilon = (float)adamw->epsilon};
    device->ops->adamw(device, &args);
}

static void apply_sgd(const lk_optimizer *sgd, lk_device *device, const lk_update *update) {
    lk_sgd_args args = {.count = update->count,
                        .weights = update->weights,
                        .velocity = update->states[0],
                        .gradient = update->gradient,
                        .gradient_scale = update->gradient_scale,
                        .weight_decay = (float)update->weight_decay,
                        .momentum = (float)sgd->momentum,
                        .lr = (float)update->lr};
    device->ops->sgd(device, &args);
}

void lk_optimizer_apply(const lk_optimizer *optimizer, lk_device *device, const lk_update *update) {
    if (optimizer->kind == LK_ADAMW || optimizer->kind == LK_MUON)
        apply_adamw(optimizer, device, update);
    else if (optimizer->kind == LK_SGD)
        apply_sgd(optimizer, device, update);
    else
        optimizer->custom.update(optimizer->custom.context, update);
}
