/* Linear layers as matrix products. */
#include <string.h>

#include "device/cpu/product.h"

/* As [inputs, outputs]. */
static lk_matrix weight_of(const lk_linear_args *args, const lk_linear_part *part) {
    return (lk_matrix){part->weight, args->input_major ? part->outputs : args->inputs,
                       !args->input_major};
}

/* A single row uses each weight once, so it reads them where they lie. */
static void multiply_row(const lk_cpu *cpu, void *context, int64_t first, int64_t end) {
    enum { CHUNK = 1024 };
    const lk_product *product = context;
    const float *x = product->a.data, *weight = product->b.data;
    int64_t stride = product->b.stride;
    end = lk_min(end * LK_BLOCK, product->columns);
    for (int64_t at = first * LK_BLOCK; at < end; at += CHUNK) {
        int64_t count = lk_min(CHUNK, end - at);
        float sums[CHUNK] = {0};
        for (int64_t i = 0; product->b.transposed && i < count; i++)
            sums[i] = cpu->kernels->dot(x, weight + (at + i) * stride, product->depth);
        for (int64_t k = 0; !product->b.transposed && k < product->depth; k++)
            cpu->kernels->add_scaled(sums, weight + k * stride + at, count, x[k]);
        if (product->bias) cpu->kernels->add_scaled(sums, product->bias + at, count, 1);
        if (product->addend) cpu->kernels->add_scaled(sums, product->addend + at, count, 1);
        memcpy(product->c + at, sums, (size_t)count * sizeof(float));
    }
}

void lk_cpu_linear(lk_device *device, const lk_linear_args *args, const void *residual, void *y) {
    const lk_cpu *cpu = (lk_cpu *)device;
    for (int64_t p = 0, column = 0; p < args->part_count; column += args->parts[p++].outputs) {
        const lk_linear_part *part = &args->parts[p];
        lk_product product = {
            .rows = args->rows,
            .columns = part->outputs,
            .depth = args->inputs,
            .a = {args->x, args->inputs, false},
            .b = weight_of(args, part),
            .b_type = args->type,
            .bias = part->bias,
            .addend = residual ? (const float *)residual + column : NULL,
            .c = (float *)y + column,
            .c_stride = lk_total_outputs(args),
        };
        /* Input-major weights are read in runs as long as a task is wide, so count them light. */
        int64_t block_size =
            LK_BLOCK * (args->input_major ? lk_min(args->inputs, 128) : args->inputs);
        if (args->rows == 1 && args->type == LK_FP32)
            lk_cpu_for_ranges(cpu, lk_divide_up(part->outputs, LK_BLOCK), block_size, multiply_row,
                              &product);
        else
            lk_cpu_multiply(cpu, &product);
    }
}

typedef struct bias_job {
    const lk_linear_part *part;
    lk_matrix dy;
    int64_t rows;
} bias_job;

static void sum_columns(const lk_cpu *cpu, void *context, int64_t first, int64_t end) {
    const bias_job *job = context;
    int64_t column = first * LK_BLOCK, count = lk_min(end * LK_BLOCK, job->part->outputs) - column;
    float *dbias = job->part->dbias + column;
    memset(dbias, 0, (size_t)count * sizeof(float));
    for (int64_t row = 0; row < job->rows; row++)
        cpu->kernels->add_scaled(dbias, (const float *)job->dy.data + row * job->dy.stride + column,
                                 count, 1);
}

static void weight_gradient(const lk_cpu *cpu, const lk_linear_args *args,
                            const lk_linear_part *part, lk_matrix dy) {
    lk_matrix x = {args->x, args->inputs, false};
    lk_product product = {
        .rows = args->input_major ? args->inputs : part->outputs,
        .columns = args->input_major ? part->outputs : args->inputs,
        .depth = args->rows,
        .a = args->input_major ? x : dy,
        .b = args->input_major ? dy : x,
        .c = part->dweight,
    };
    product.a.transposed = true;
    product.c_stride = product.columns;
    lk_cpu_multiply(cpu, &product);
}

void lk_cpu_linear_backward(lk_device *device, const lk_linear_args *args, const void *dy,
                            void *dx) {
    const lk_cpu *cpu = (lk_cpu *)device;
    const float *part_dy = dy;
    for (int p = 0; p < args->part_count; part_dy += args->parts[p++].outputs) {
        const lk_linear_part *part = &args->parts[p];
        lk_product product = {
            .rows = args->rows,
            .columns = args->inputs,
            .depth = part->outputs,
            .a = {part_dy, lk_total_outputs(args), false},
            .b = weight_of(args, part),
            .b_type = args->type,
            .addend = p ? dx : NULL,
            .c = dx,
            .c_stride = args->inputs,
        };
        product.b.transposed = !product.b.transposed;
        if (dx) lk_cpu_multiply(cpu, &product);
        if (part->dweight) weight_gradient(cpu, args, part, product.a);
        if (part->dbias)
            lk_cpu_for_ranges(cpu, lk_divide_up(part->outputs, LK_BLOCK), LK_BLOCK * args->rows,
                              sum_columns, &(bias_job){part, product.a, args->rows});
    }
}
