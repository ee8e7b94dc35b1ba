#include "device/widening.h"

#include <stddef.h>

#include "base/integers.h"
#include "device/host_memory.h"

/* One operation's use of the scratch. With fp32 nothing is converted: every matrix stands for
 * itself, so the same code serves both types. */
typedef struct stage {
    lk_device *device;
    const lk_widening *widening;
    const lk_operations *plain;
    lk_number_type type;
    float *next;
} stage;

/* A matrix's copy in the scratch has the same stride, so that the arguments still describe it. A
 * stride is at most the widest activation. */
typedef struct shape {
    int64_t rows, columns, stride;
} shape;

static shape dense(int64_t rows, int64_t columns) {
    return (shape){rows, columns, columns};
}

static stage begin(lk_device *device, lk_number_type type) {
    const lk_widening *widening = (const lk_widening *)device->ops;
    return (stage){device, widening, widening->plain, type, widening->scratch};
}

/* Where an operation writes `result`, which may be NULL. */
static void *room_for(stage *at, const void *result, shape of) {
    if (!result || at->type == LK_FP32) return (void *)result;
    float *room = at->next;
    at->next += lk_round_up(of.rows * of.stride, LK_BLOCK);
    return room;
}

static void convert(const stage *at, lk_number_type to_type, void *to, const void *from, shape of) {
    if (to != from)
        at->widening->convert(at->device, &(lk_conversion){to_type, to, from, of.stride, of.stride,
                                                           of.rows, of.columns});
}

static void *widen(stage *at, const void *numbers, shape of) {
    void *wide = room_for(at, numbers, of);
    convert(at, LK_FP32, wide, numbers, of);
    return wide;
}

static void narrow(const stage *at, void *result, const void *wide, shape of) {
    convert(at, LK_BF16, result, wide, of);
}

static void embed(lk_device *device, const lk_embed_args *args, const void *table, bool add,
                  void *y) {
    stage at = begin(device, args->type);
    shape rows = dense(args->rows, args->width);
    void *wide = add ? widen(&at, y, rows) : room_for(&at, y, rows);
    at.plain->embed(device, args, table, add, wide);
    narrow(&at, y, wide, rows);
}

static void embed_backward(lk_device *device, const lk_embed_args *args, const void *dy,
                           float *dtable) {
    stage at = begin(device, args->type);
    at.plain->embed_backward(device, args, widen(&at, dy, dense(args->rows, args->width)), dtable);
}

static shape norm_shape(const lk_norm_args *args) {
    return (shape){args->rows, args->groups * args->width, args->stride};
}

static lk_norm_args widen_norm(stage *at, lk_norm_args args) {
    args.x = widen(at, args.x, norm_shape(&args));
    args.gain = widen(at, args.gain, dense(1, args.width));
    args.bias = widen(at, args.bias, dense(1, args.width));
    return args;
}

static void norm(lk_device *device, const lk_norm_args *args, void *y) {
    stage at = begin(device, args->type);
    lk_norm_args wide = widen_norm(&at, *args);
    void *wide_y = room_for(&at, y, norm_shape(args));
    at.plain->norm(device, &wide, wide_y);
    narrow(&at, y, wide_y, norm_shape(args));
}

static void norm_backward(lk_device *device, const lk_norm_args *args, const void *dy, bool add,
                          void *dx, float *dgain, float *dbias) {
    stage at = begin(device, args->type);
    shape rows = norm_shape(args);
    lk_norm_args wide = widen_norm(&at, *args);
    void *wide_dx = add ? widen(&at, dx, rows) : room_for(&at, dx, rows);
    at.plain->norm_backward(device, &wide, widen(&at, dy, rows), add, wide_dx, dgain, dbias);
    narrow(&at, dx, wide_dx, rows);
}

static void linear(lk_device *device, const lk_linear_args *args, const void *residual, void *y) {
    stage at = begin(device, args->type);
    shape outputs = dense(args->rows, lk_total_outputs(args));
    lk_linear_args wide = *args;
    wide.x = widen(&at, args->x, dense(args->rows, args->inputs));
    for (lk_linear_part *part = wide.parts; part < wide.parts + wide.part_count; part++)
        part->bias = widen(&at, part->bias, dense(1, part->outputs));
    void *wide_y = room_for(&at, y, outputs);
    at.plain->linear(device, &wide, widen(&at, residual, outputs), wide_y);
    narrow(&at, y, wide_y, outputs);
}

static void linear_backward(lk_device *device, const lk_linear_args *args, const void *dy,
                            void *dx) {
    stage at = begin(device, args->type);
    shape inputs = dense(args->rows, args->inputs);
    lk_linear_args wide = *args;
    bool reads_x = false;
    for (int p = 0; p < args->part_count; p++)
        reads_x = reads_x || args->parts[p].dweight;
    if (reads_x) wide.x = widen(&at, args->x, inputs);
    void *wide_dx = room_for(&at, dx, inputs);
    at.plain->linear_backward(device, &wide,
                              widen(&at, dy, dense(args->rows, lk_total_outputs(args))), wide_dx);
    narrow(&at, dx, wide_dx, inputs);
}

static void rope(lk_device *device, const lk_rope_args *args, bool inverse, void *x) {
    stage at = begin(device, args->type);
    shape heads = {args->rows, args->heads * args->head_size, args->stride};
    void *wide = widen(&at, x, heads);
    at.plain->rope(device, args, inverse, wide);
    narrow(&at, x, wide, heads);
}

static shape query_shape(const lk_attention_args *args) {
    return (shape){args->rows, args->heads * args->head_size, args->stride};
}

static shape key_shape(const lk_attention_args *args) {
    return (shape){args->past + args->rows, args->kv_heads * args->head_size, args->stride};
}

/* The copies of keys, values and queries lie side by side: in bf16 the stride spans all three. */
typedef struct heads {
    void *q, *k, *v;
} heads;

static heads room_for_heads(stage *at, const lk_attention_args *args, const void *q, const void *k,
                            const void *v) {
    if (at->type == LK_FP32) return (heads){(void *)q, (void *)k, (void *)v};
    shape keys = key_shape(args);
    float *room = room_for(at, k, keys);
    return (heads){room + 2 * keys.columns, room, room + keys.columns};
}

static lk_attention_args widen_attention(stage *at, lk_attention_args args) {
    heads wide = room_for_heads(at, &args, args.q, args.k, args.v);
    convert(at, LK_FP32, wide.q, args.q, query_shape(&args));
    convert(at, LK_FP32, wide.k, args.k, key_shape(&args));
    convert(at, LK_FP32, wide.v, args.v, key_shape(&args));
    args.q = wide.q;
    args.k = wide.k;
    args.v = wide.v;
    return args;
}

static void attention(lk_device *device, const lk_attention_args *args) {
    stage at = begin(device, args->type);
    shape out = dense(args->rows, args->heads * args->head_size);
    lk_attention_args wide = widen_attention(&at, *args);
    wide.out = room_for(&at, args->out, out);
    at.plain->attention(device, &wide);
    narrow(&at, args->out, wide.out, out);
}

static void attention_backward(lk_device *device, const lk_attention_args *args, const void *dout,
                               void *dq, void *dk, void *dv) {
    stage at = begin(device, args->type);
    shape out = dense(args->rows, args->heads * args->head_size);
    lk_attention_args wide = widen_attention(&at, *args);
    wide.out = widen(&at, args->out, out);
    heads gradients = room_for_heads(&at, args, dq, dk, dv);
    at.plain->attention_backward(device, &wide, widen(&at, dout, out), gradients.q, gradients.k,
                                 gradients.v);
    narrow(&at, dq, gradients.q, query_shape(args));
    narrow(&at, dk, gradients.k, key_shape(args));
    narrow(&at, dv, gradients.v, key_shape(args));
}

static shape activation_input(const lk_activation_args *args) {
    return dense(args->rows, (args->kind == LK_SWIGLU ? 2 : 1) * args->width);
}

static void activation(lk_device *device, const lk_activation_args *args, void *y) {
    stage at = begin(device, args->type);
    shape outputs = dense(args->rows, args->width);
    lk_activation_args wide = *args;
    wide.x = widen(&at, args->x, activation_input(args));
    void *wide_y = room_for(&at, y, outputs);
    at.plain->activation(device, &wide, wide_y);
    narrow(&at, y, wide_y, outputs);
}

static void activation_backward(lk_device *device, const lk_activation_args *args, const void *dy,
                                void *dx, void *y) {
    stage at = begin(device, args->type);
    shape outputs = dense(args->rows, args->width);
    lk_activation_args wide = *args;
    wide.x = widen(&at, args->x, activation_input(args));
    void *wide_dx = args->type == LK_BF16 ? (void *)wide.x : dx,
         *wide_y = room_for(&at, y, outputs);
    at.plain->activation_backward(device, &wide, widen(&at, dy, outputs), wide_dx, wide_y);
    narrow(&at, dx, wide_dx, activation_input(args));
    narrow(&at, y, wide_y, outputs);
}

static void head_loss(lk_device *device, const lk_head_args *args) {
    stage at = begin(device, args->type);
    shape rows = dense(args->rows, args->width);
    lk_head_args wide = *args;
    wide.x = widen(&at, args->x, rows);
    wide.dx = room_for(&at, args->dx, rows);
    at.plain->head_loss(device, &wide);
    narrow(&at, args->dx, wide.dx, rows);
}

int64_t lk_widening_bytes(const lk_device_limits *limits) {
    if (limits->type == LK_FP32) return 0;
    /* Floats per row: attention's backward holds four matrices, and the others at most three. Each
     * is rounded up to a block, and gains and biases take two more rows. */
    int64_t queries = limits->heads * limits->head_size;
    int64_t attention = 4 * queries + 4 * limits->kv_heads * limits->head_size;
    int64_t rows = lk_max(limits->rows, limits->sequence) + 2;
    return lk_number_bytes(LK_FP32, rows * lk_max(attention, 3 * limits->widest) + 8 * LK_BLOCK);
}

lk_status lk_widening_begin(lk_widening *widening, lk_device *device,
                            const lk_device_limits *limits, lk_converter *converter) {
    *widening =
        (lk_widening){*device->ops, device->ops, converter, NULL, lk_widening_bytes(limits)};
    if (limits->type == LK_FP32) return lk_ok();
    widening->scratch = lk_host_allocate(device, widening->bytes);
    if (!widening->scratch) return lk_out_of_memory();
    lk_operations *ops = &widening->ops;
    ops->embed = embed;
    ops->embed_backward = embed_backward;
    ops->norm = norm;
    ops->norm_backward = norm_backward;
    ops->linear = linear;
    ops->linear_backward = linear_backward;
    ops->rope = rope;
    ops->attention = attention;
    ops->attention_backward = attention_backward;
    ops->activation = activation;
    ops->activation_backward = activation_backward;
    ops->head_loss = head_loss;
    device->ops = ops;
    return lk_ok();
}

void lk_widening_end(lk_widening *widening) {
    lk_host_release(NULL, widening->scratch, widening->bytes);
}
