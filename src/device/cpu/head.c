/* The output head and its loss. The counted rows are gathered into batches whose logits fit a
 * bounded scratch. The softmax is never normalized: each row's factor goes onto x and dx instead,
 * which are much narrower. */
#include <string.h>

#include "device/cpu/logarithm.h"
#include "device/cpu/product.h"

enum { MOST_LOGITS = 9 << 20, SMALLEST_BATCH = 48, LARGEST_BATCH = 256 };

typedef struct batch {
    const lk_head_args *args;
    int64_t count, rows[LARGEST_BATCH];
    float factors[LARGEST_BATCH]; /* from a row of `logits` to the gradient of its logits */
    float *x, *dx, *logits;       /* [count, width] twice, and [count, vocabulary] */
    int64_t x_stride, logit_stride;
} batch;

static int64_t batch_limit(int64_t vocabulary) {
    return lk_max(lk_min(MOST_LOGITS / lk_max(vocabulary, 1), LARGEST_BATCH), SMALLEST_BATCH);
}

lk_scratch_need lk_head_scratch(const lk_device_limits *limits) {
    /* A smaller vocabulary than the limit may take more rows, but never more than MOST_LOGITS. */
    int64_t rows = lk_min(limits->rows, LARGEST_BATCH);
    int64_t logits =
        lk_min(rows * limits->vocabulary, lk_max(MOST_LOGITS, SMALLEST_BATCH * limits->vocabulary));
    return (lk_scratch_need){.shared = logits +
                                       rows * (2 * LK_LINE + 2 * lk_padded_stride(limits->hidden))};
}

static void softmax_rows(const lk_cpu *cpu, void *context, int64_t first, int64_t end) {
    batch *work = context;
    const lk_head_args *args = work->args;
    for (int64_t i = first; i < end; i++) {
        float *logits = work->logits + i * work->logit_stride, *x = work->x + i * work->x_stride;
        int32_t target = args->targets[work->rows[i]];
        float target_logit = logits[target], largest;
        float sum = cpu->kernels->exponentiate(logits, args->vocabulary, &largest);
        args->losses[work->rows[i]] =
            (float)(lk_log_of_sum(sum) + ((double)largest - target_logit));
        logits[target] -= sum;
        work->factors[i] = args->scale / sum;
        cpu->kernels->sum(x, (const float *[]){x}, 1, work->factors[i], 0, args->width);
    }
}

static void run_batch(const lk_cpu *cpu, batch *work, bool first) {
    const lk_head_args *args = work->args;
    int64_t width = args->width, vocabulary = args->vocabulary;
    for (int64_t i = 0; i < work->count; i++)
        memcpy(work->x + i * work->x_stride, (const float *)args->x + work->rows[i] * width,
               (size_t)width * sizeof(float));
    lk_matrix x = {work->x, work->x_stride, false};
    lk_cpu_multiply(cpu, &(lk_product){work->count,
                                       vocabulary,
                                       width,
                                       x,
                                       {args->weight, width, true},
                                       args->type,
                                       .c = work->logits,
                                       .c_stride = work->logit_stride});
    lk_cpu_for_ranges(cpu, work->count, vocabulary, softmax_rows, work);
    if (!args->dx) return;

    lk_cpu_multiply(cpu, &(lk_product){work->count,
                                       width,
                                       vocabulary,
                                       {work->logits, work->logit_stride, false},
                                       {args->weight, width, false},
                                       args->type,
                                       .c = work->dx,
                                       .c_stride = work->x_stride,
                                       .uneven = true});
    for (int64_t i = 0; i < work->count; i++) {
        const float *dx = work->dx + i * work->x_stride;
        cpu->kernels->sum((float *)args->dx + work->rows[i] * width, &dx, 1, work->factors[i], 0,
                          width);
    }
    if (!args->dweight) return;
    lk_cpu_multiply(cpu, &(lk_product){vocabulary,
                                       width,
                                       work->count,
                                       {work->logits, work->logit_stride, true},
                                       x,
                                       .addend = first ? NULL : args->dweight,
                                       .c = args->dweight,
                                       .c_stride = width,
                                       .uneven = true});
}

/* Writes the results of the rows that are not counted, and returns the number of the others. */
static int64_t clear_uncounted(const lk_head_args *args) {
    int64_t counted = 0;
    for (int64_t row = 0; row < args->rows; row++) {
        if (args->targets[row] != LK_NOT_COUNTED) {
            counted++;
            continue;
        }
        args->losses[row] = 0;
        if (args->dx)
            memset((float *)args->dx + row * args->width, 0, (size_t)args->width * sizeof(float));
    }
    return counted;
}

void lk_cpu_head_loss(lk_device *device, const lk_head_args *args) {
    const lk_cpu *cpu = (lk_cpu *)device;
    int64_t counted = clear_uncounted(args);
    if (counted == 0) {
        if (args->dx && args->dweight)
            lk_cpu_zero(device, args->dweight,
                        lk_number_bytes(LK_FP32, args->vocabulary * args->width));
        return;
    }
    int64_t size = lk_divide_up(counted, lk_divide_up(counted, batch_limit(args->vocabulary)));
    batch work = {.args = args,
                  .x = cpu->shared,
                  .x_stride = lk_padded_stride(args->width),
                  .logit_stride = lk_padded_stride(args->vocabulary)};
    work.dx = work.x + size * work.x_stride;
    work.logits = work.dx + size * work.x_stride;
    for (int64_t row = 0, done = 0; done < counted; done += work.count) {
        for (work.count = 0; work.count < size && row < args->rows; row++)
            if (args->targets[row] != LK_NOT_COUNTED) work.rows[work.count++] = row;
        run_batch(cpu, &work, done == 0);
    }
}
