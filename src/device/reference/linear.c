/* Linear layers, and the output head with its loss. */
#include "device/reference/reference.h"

static int64_t total_outputs(const lk_linear_args *args) {
    int64_t outputs = 0;
    for (int p = 0; p < args->part_count; p++)
        outputs += args->parts[p].outputs;
    return outputs;
}

static int64_t weight_index(const lk_linear_args *args, const lk_linear_part *part, int64_t output,
                            int64_t input) {
    return args->input_major ? input * part->outputs + output : output * args->inputs + input;
}

void lk_reference_linear(lk_device *device, const lk_linear_args *args, const float *residual,
                         float *y) {
    (void)device;
    int64_t at = 0;
    for (int64_t row = 0; row < args->rows; row++) {
        const float *x = args->x + row * args->inputs;
        for (int p = 0; p < args->part_count; p++) {
            const lk_linear_part *part = &args->parts[p];
            for (int64_t output = 0; output < part->outputs; output++, at++) {
                double sum = part->bias ? part->bias[output] : 0;
                for (int64_t input = 0; input < args->inputs; input++)
                    sum += (double)x[input] * part->weight[weight_index(args, part, output, input)];
                y[at] = (float)(residual ? sum + residual[at] : sum);
            }
        }
    }
}

/* `dy` points at the part's first column. */
static void weight_gradients(const lk_linear_args *args, const lk_linear_part *part,
                             const float *dy) {
    int64_t stride = total_outputs(args);
    for (int64_t output = 0; output < part->outputs; output++) {
        for (int64_t input = 0; part->dweight && input < args->inputs; input++) {
            double sum = 0;
            for (int64_t row = 0; row < args->rows; row++)
                sum += (double)dy[row * stride + output] * args->x[row * args->inputs + input];
            part->dweight[weight_index(args, part, output, input)] = (float)sum;
        }
        double sum = 0;
        for (int64_t row = 0; row < args->rows; row++)
            sum += dy[row * stride + output];
        if (part->dbias) part->dbias[output] = (float)sum;
    }
}

void lk_reference_linear_backward(lk_device *device, const lk_linear_args *args, const float *dy,
                                  float *dx) {
    (void)device;
    const float *part_dy = dy;
    for (int p = 0; p < args->part_count; p++) {
        weight_gradients(args, &args->parts[p], part_dy);
        part_dy += args->parts[p].outputs;
    }
    for (int64_t row = 0; dx && row < args->rows; row++) {
        for (int64_t input = 0; input < args->inputs; input++) {
            const float *next = dy + row * total_outputs(args);
            double sum = 0;
            for (int p = 0; p < args->part_count; p++) {
                const lk_linear_part *part = &args->parts[p];
                for (int64_t output = 0; output < part->outputs; output++)
                    sum += (double)*next++ * part->weight[weight_index(args, part, output, input)];
            }
            dx[row * args->inputs + input] = (float)sum;
        }
    }
}

static void head_row_backward(const lk_head_args *args, int64_t row, const double *dlogits) {
    int64_t width = args->width;
    for (int64_t i = 0; i < width; i++) {
        double sum = 0;
        for (int64_t token = 0; token < args->vocabulary; token++)
            sum += dlogits[token] * args->weight[token * width + i];
        args->dx[row * width + i] = (float)(args->scale * sum);
    }
    for (int64_t token = 0; args->dweight && token < args->vocabulary; token++)
        for (int64_t i = 0; i < width; i++)
            args->dweight[token * width + i] +=
                (float)(args->scale * dlogits[token] * args->x[row * width + i]);
}

void lk_reference_head_loss(lk_device *device, const lk_head_args *args) {
    double *logits = ((lk_reference *)device)->scores;
    int64_t width = args->width;
    lk_reference_zero(device, args->losses, args->rows);
    if (args->dx) lk_reference_zero(device, args->dx, args->rows * width);
    if (args->dx && args->dweight)
        lk_reference_zero(device, args->dweight, args->vocabulary * width);
    for (int64_t row = 0; row < args->rows; row++) {
        int32_t target = args->targets[row];
        if (target == LK_NOT_COUNTED) continue;
        for (int64_t token = 0; token < args->vocabulary; token++)
            logits[token] =
                lk_reference_dot(args->x + row * width, args->weight + token * width, width);
        double target_logit = logits[target];
        args->losses[row] = (float)(lk_reference_softmax(logits, args->vocabulary) - target_logit);
        logits[target] -= 1;
        if (args->dx) head_row_backward(args, row, logits);
    }
}
