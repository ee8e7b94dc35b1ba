/* Linear layers, and the output head with its loss. */
#include "device/reference/reference.h"

static int64_t weight_index(const lk_linear_args *args, const lk_linear_part *part, int64_t output,
                            int64_t input) {
    return args->input_major ? input * part->outputs + output : output * args->inputs + input;
}

static double weight_at(const lk_linear_args *args, const lk_linear_part *part, int64_t output,
                        int64_t input) {
    return lk_number_at(args->type, part->weight, weight_index(args, part, output, input));
}

void lk_reference_linear(lk_device *device, const lk_linear_args *args, const void *residual,
                         void *y) {
    (void)device;
    const float *addend = residual;
    int64_t at = 0;
    for (int64_t row = 0; row < args->rows; row++) {
        const float *x = (const float *)args->x + row * args->inputs;
        for (int p = 0; p < args->part_count; p++) {
            const lk_linear_part *part = &args->parts[p];
            const float *bias = part->bias;
            for (int64_t output = 0; output < part->outputs; output++, at++) {
                double sum = bias ? bias[output] : 0;
                for (int64_t input = 0; input < args->inputs; input++)
                    sum += x[input] * weight_at(args, part, output, input);
                ((float *)y)[at] = (float)(addend ? sum + addend[at] : sum);
            }
        }
    }
}

/* `dy` points at the part's first column. */
static void weight_gradients(const lk_linear_args *args, const lk_linear_part *part,
                             const float *dy) {
    const float *x = args->x;
    int64_t stride = lk_total_outputs(args);
    for (int64_t output = 0; output < part->outputs; output++) {
        for (int64_t input = 0; part->dweight && input < args->inputs; input++) {
            double sum = 0;
            for (int64_t row = 0; row < args->rows; row++)
                sum += (double)dy[row * stride + output] * x[row * args->inputs + input];
            part->dweight[weight_index(args, part, output, input)] = (float)sum;
        }
        double sum = 0;
        for (int64_t row = 0; row < args->rows; row++)
            sum += dy[row * stride + output];
        if (part->dbias) part->dbias[output] = (float)sum;
    }
}

void lk_reference_linear_backward(lk_device *device, const lk_linear_args *args, const void *dy,
                                  void *dx) {
    (void)device;
    const float *part_dy = dy;
    for (int p = 0; p < args->part_count; p++) {
        weight_gradients(args, &args->parts[p], part_dy);
        part_dy += args->parts[p].outputs;
    }
    for (int64_t row = 0; dx && row < args->rows; row++) {
        for (int64_t input = 0; input < args->inputs; input++) {
            const float *next = (const float *)dy + row * lk_total_outputs(args);
            double sum = 0;
            for (int p = 0; p < args->part_count; p++) {
                const lk_linear_part *part = &args->parts[p];
                for (int64_t output = 0; output < part->outputs; output++)
                    sum += *next++ * weight_at(args, part, output, input);
            }
            ((float *)dx)[row * args->inputs + input] = (float)sum;
        }
    }
}

static double head_weight(const lk_head_args *args, int64_t token, int64_t i) {
    return lk_number_at(args->type, args->weight, token * args->width + i);
}

static void head_row_backward(const lk_head_args *args, const float *x, const double *dlogits,
                              float *dx) {
    int64_t width = args->width;
    for (int64_t i = 0; i < width; i++) {
        double sum = 0;
        for (int64_t token = 0; token < args->vocabulary; token++)
            sum += dlogits[token] * head_weight(args, token, i);
        dx[i] = (float)(args->scale * sum);
    }
    for (int64_t token = 0; args->dweight && token < args->vocabulary; token++)
        for (int64_t i = 0; i < width; i++)
            args->dweight[token * width + i] += (float)(args->scale * dlogits[token] * x[i]);
}

void lk_reference_head_loss(lk_device *device, const lk_head_args *args) {
    double *logits = ((lk_reference *)device)->scores;
    float *dx = args->dx;
    int64_t width = args->width;
    lk_reference_clear(args->losses, args->rows);
    if (dx) lk_reference_clear(dx, args->rows * width);
    if (dx && args->dweight) lk_reference_clear(args->dweight, args->vocabulary * width);
    for (int64_t row = 0; row < args->rows; row++) {
        const float *x = (const float *)args->x + row * width;
        int32_t target = args->targets[row];
        if (target == LK_NOT_COUNTED) continue;
        for (int64_t token = 0; token < args->vocabulary; token++) {
            logits[token] = 0;
            for (int64_t i = 0; i < width; i++)
                logits[token] += x[i] * head_weight(args, token, i);
        }
        double target_logit = logits[target];
        args->losses[row] = (float)(lk_reference_softmax(logits, args->vocabulary) - target_logit);
        logits[target] -= 1;
        if (dx) head_row_backward(args, x, logits, dx + row * width);
    }
}
