/* Every operation at sizes below, at and above those of vectors, tiles, blocks and tasks. Outputs
 * start as noise, so a value that is missed, or touched when it should not be, shows. */
#include <math.h>

#include "base/integers.h"
#include "base/random.h"
#include "device/trial.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static const int64_t flat_counts[] = {0, 1, 3, 4, 7, 8, 15, 16, 17, 63, 64, 65, 1000, 8193, 140001};

static void run_updates(trial *run, int variant) {
    const lk_operations *ops = trial_begin(run, (lk_device_limits){0});
    int64_t count = flat_counts[variant];
    float *a = trial_floats(run, count, 1), *b = trial_floats(run, count, 1);
    float *c = trial_floats(run, count, 1), *square = trial_floats(run, count, 1);
    for (int64_t i = 0; i < count; i++)
        square[i] = fabsf(square[i]);
    int64_t bytes = lk_number_bytes(run->type, count);
    void *numbers = trial_numbers(run, count, 1);
    ops->copy(run->device, trial_numbers(run, count, 1), numbers, bytes);
    ops->zero(run->device, trial_numbers(run, count, 1), bytes);
    if (count % 2 == 0)
        ops->narrow(run->device, (lk_bf16 *)trial_integers(run, count / 2), a, count);
    for (int terms = 1; terms <= 3; terms++)
        ops->sum(run->device, b, (const float *[]){a, b, c}, terms, count, 0.3F);
    ops->adamw(run->device, &(lk_adamw_args){count, a, b, square, c, 0.7F, 0.9F, 0.1F, 0.95F, 0.05F,
                                             0.99F, 0.01F, 1.3F, 1e-8F});
    ops->sgd(run->device, &(lk_sgd_args){count, a, b, c, 0.7F, 0.1F, 0.9F, 0.01F});
    ops->sgd(run->device, &(lk_sgd_args){count, a, NULL, c, 0.7F, 0.1F, 0, 0.01F});
}

static void run_sum_squares(trial *run, int variant) {
    const lk_operations *ops = trial_begin(run, (lk_device_limits){0});
    int64_t count = flat_counts[variant];
    lk_exact_sum total = {0};
    lk_exact_add(&total, 1);
    float *x = trial_floats(run, count, 1);
    ops->sum_squares(run->device, x, count, &total);
    ops->divide_by_norm(run->device, x, count, &total, 3);
    ops->add_losses(run->device, x, count, 0.25, &total);
    double value = lk_exact_value(&total);
    float *result = trial_floats(run, 2, 0);
    result[0] = (float)value;
    result[1] = (float)(value - result[0]);
}

static const struct {
    int64_t rows, groups, width;
} row_shapes[] = {{1, 1, 2},   {2, 3, 6},   {5, 1, 14},  {16, 2, 16},
                  {17, 1, 18}, {33, 4, 32}, {7, 1, 130}, {530, 2, 34}};

static int32_t *indices_below(trial *run, int64_t count, int64_t limit) {
    int32_t *indices = trial_integers(run, count);
    for (int64_t i = 0; i < count; i++)
        indices[i] = (int32_t)(lk_random_bits(7, (uint64_t)i) % (uint64_t)limit);
    indices[0] = (int32_t)limit - 1;
    return indices;
}

static void run_embed(trial *run, int variant) {
    int64_t rows = row_shapes[variant].rows, width = row_shapes[variant].width + 1;
    const lk_operations *ops =
        trial_begin(run, (lk_device_limits){.rows = rows, .hidden = width, .widest = width});
    lk_embed_args args = {rows, width, indices_below(run, rows, 11), run->type};
    void *table = trial_numbers(run, 11 * width, 1);
    float *dtable = trial_floats(run, 11 * width, 1);
    for (int add = 0; add < 2; add++)
        ops->embed(run->device, &args, table, add, trial_numbers(run, rows * width, 1));
    ops->embed_backward(run->device, &args, trial_numbers(run, rows * width, 1), dtable);
}

static void run_norm(trial *run, int variant) {
    int64_t rows = row_shapes[variant / 2].rows, groups = row_shapes[variant / 2].groups;
    int64_t width = row_shapes[variant / 2].width + variant % 3, stride = groups * width + 3;
    int64_t count = rows * stride - 3;
    bool layer = variant % 2;
    const lk_operations *ops =
        trial_begin(run, (lk_device_limits){.rows = rows, .hidden = width, .widest = stride});
    lk_norm_args args = {layer ? LK_NORM_LAYER : LK_NORM_RMS,
                         rows,
                         groups,
                         width,
                         stride,
                         .epsilon = 0.01F,
                         .type = run->type};
    args.x = trial_numbers(run, count, 2);
    args.gain = trial_numbers(run, width, 1);
    args.bias = layer ? trial_numbers(run, width, 1) : NULL;
    ops->norm(run->device, &args, trial_numbers(run, count, 1));
    void *dy = trial_numbers(run, count, 1), *dx = trial_numbers(run, count, 1);
    float *dgain = trial_floats(run, width, 1), *dbias = trial_floats(run, width, 1);
    ops->norm_backward(run->device, &args, dy, true, dx, NULL, NULL);
    ops->norm_backward(run->device, &args, dy, false, dy, dgain, layer ? dbias : NULL);
}

static void run_rope(trial *run, int variant) {
    int64_t rows = row_shapes[variant].rows, heads = row_shapes[variant].groups;
    int64_t size = row_shapes[variant].width, stride = heads * size + 5;
    const lk_operations *ops = trial_begin(run, (lk_device_limits){.rows = rows, .widest = stride});
    lk_rope_args args = {
        rows, heads, size, stride, .positions = indices_below(run, rows, 9), .type = run->type};
    args.table = trial_floats(run, 9 * size, 1);
    for (int inverse = 0; inverse < 2; inverse++)
        ops->rope(run->device, &args, inverse, trial_numbers(run, rows * stride - 5, 1));
}

static void run_activation(trial *run, int variant) {
    int64_t rows = row_shapes[variant / 4].rows,
            width = row_shapes[variant / 4].width + variant % 3;
    const lk_operations *ops =
        trial_begin(run, (lk_device_limits){.rows = rows, .widest = 2 * width});
    lk_activation_kind kind = variant % 2 ? LK_SWIGLU : LK_GELU_TANH;
    void *x =
        trial_numbers(run, rows * width * (kind == LK_SWIGLU ? 2 : 1), variant % 4 < 2 ? 2 : 90);
    if (run->type == LK_BF16) /* keeps the largest result from being tiny */
        *(lk_bf16 *)x = lk_narrow(1);
    else
        *(float *)x = 1;
    lk_activation_args args = {kind, rows, width, x, run->type};
    ops->activation(run->device, &args, trial_numbers(run, rows * width, 1));
    void *y = variant % 3 ? trial_numbers(run, rows * width, 1) : NULL;
    ops->activation_backward(run->device, &args, trial_numbers(run, rows * width, 1), x, y);
}

static const struct {
    int64_t rows, inputs, outputs[LK_MAX_LINEAR_PARTS];
} linear_shapes[] = {{1, 1, {1}},           {1, 37, {5, 64, 1100}}, {2, 7, {8, 9}},
                     {3, 16, {15, 16, 17}}, {4, 17, {33}},          {5, 33, {47, 48}},
                     {6, 64, {63, 64, 65}}, {7, 320, {31}},         {11, 321, {129}},
                     {13, 9, {790}},        {385, 21, {19, 6}},     {97, 70, {50, 75}},
                     {800, 5, {40}},        {12, 801, {24}}};

static void run_linear(trial *run, int variant) {
    int64_t rows = linear_shapes[variant / 2].rows, inputs = linear_shapes[variant / 2].inputs;
    const int64_t *outputs = linear_shapes[variant / 2].outputs;
    int64_t total = outputs[0] + outputs[1] + outputs[2];
    const lk_operations *ops =
        trial_begin(run, (lk_device_limits){.rows = rows, .widest = lk_max(inputs, total)});
    lk_linear_args args = {rows, inputs, trial_numbers(run, rows * inputs, 1),
                           .input_major = variant % 2, .type = run->type};
    for (int p = 0; p < LK_MAX_LINEAR_PARTS && outputs[p]; p++) {
        lk_linear_part *part = &args.parts[args.part_count++];
        part->outputs = outputs[p];
        part->weight = trial_numbers(run, inputs * outputs[p], 1);
        if (p < 2) part->dweight = trial_floats(run, inputs * outputs[p], 1);
        if ((variant + p) % 3) part->bias = trial_numbers(run, outputs[p], 1);
        if (part->bias) part->dbias = trial_floats(run, outputs[p], 1);
    }
    void *y = trial_numbers(run, rows * total, 1), *dy = trial_numbers(run, rows * total, 1);
    ops->linear(run->device, &args, NULL, y);
    ops->linear(run->device, &args, y, y);
    ops->linear(run->device, &args, dy, trial_numbers(run, rows * total, 1));
    ops->linear_backward(run->device, &args, dy,
                         variant == 5 ? NULL : trial_numbers(run, rows * inputs, 1));
}

/* Large enough for Strassen's method, with something left over in each direction. */
static void run_large_linear(trial *run, int variant) {
    bool backward = variant == 1;
    int64_t rows = backward ? 256 : 513, inputs = backward ? 512 : 643,
            outputs = backward ? 514 : 515;
    const lk_operations *ops =
        trial_begin(run, (lk_device_limits){.rows = rows, .widest = lk_max(inputs, outputs)});
    lk_linear_args args = {rows, inputs, trial_numbers(run, rows * inputs, 1), .part_count = 1,
                           .type = run->type};
    void *weight = trial_numbers(run, inputs * outputs, 1),
         *y = trial_numbers(run, rows * outputs, 1);
    float *dweight = trial_floats(run, inputs * outputs, 1);
    args.parts[0] =
        (lk_linear_part){outputs, weight, trial_numbers(run, outputs, 1), .dweight = dweight};
    if (backward)
        ops->linear_backward(run->device, &args, y, NULL);
    else
        ops->linear(run->device, &args, y, y);
}

static const struct {
    int64_t heads, kv_heads, size, past, lengths[4];
    float spread;
} attention_shapes[] = {
    {1, 1, 2, 0, {1}, 1},   {2, 1, 6, 0, {5, 1, 17, 16}, 1}, {4, 2, 16, 0, {33, 12}, 1},
    {1, 1, 34, 0, {95}, 1}, {2, 2, 8, 0, {96, 97}, 1},       {3, 1, 10, 0, {3, 205}, 1},
    {1, 1, 80, 0, {49}, 1}, {1, 1, 4, 0, {300}, 4},          {4, 2, 32, 1, {1}, 1},
    {2, 1, 18, 96, {1}, 1}, {2, 2, 12, 70, {110}, 1},        {1, 1, 6, 191, {3}, 1}};

static void run_attention(trial *run, int variant) {
    const int64_t *lengths = attention_shapes[variant].lengths;
    int64_t heads = attention_shapes[variant].heads, kv_heads = attention_shapes[variant].kv_heads;
    int64_t size = attention_shapes[variant].size, past = attention_shapes[variant].past;
    int64_t rows = lengths[0] + lengths[1] + lengths[2] + lengths[3];
    int64_t keys = heads * size, values = keys + kv_heads * size, stride = values + kv_heads * size;
    const lk_operations *ops =
        trial_begin(run, (lk_device_limits){rows, past + rows, .heads = heads, .kv_heads = kv_heads,
                                            .head_size = size});
    int32_t *positions = trial_integers(run, rows);
    for (int64_t sequence = 0, row = 0; sequence < 4; sequence++)
        for (int64_t i = 0; i < lengths[sequence]; i++)
            positions[row++] = (int32_t)(past + i);
    void *qkv = trial_numbers(run, (past + rows) * stride, attention_shapes[variant].spread);
    lk_attention_args args = {rows,
                              heads,
                              kv_heads,
                              size,
                              past,
                              stride,
                              positions,
                              lk_skip(run->type, qkv, past * stride),
                              lk_skip(run->type, qkv, keys),
                              .v = lk_skip(run->type, qkv, values),
                              .type = run->type};
    args.out = trial_numbers(run, rows * heads * size, 1);
    args.log_sums = trial_floats(run, rows * heads, 1);
    ops->attention(run->device, &args);
    for (int64_t i = 0; run->rounded && i < rows * heads * size; i++) /* backward reads it */
        ((float *)args.out)[i] = lk_widen(lk_narrow(((float *)args.out)[i]));
    void *dout = trial_numbers(run, rows * heads * size, 1),
         *dqkv = trial_numbers(run, rows * stride, 1);
    if (past == 0)
        ops->attention_backward(run->device, &args, dout, dqkv, lk_skip(run->type, dqkv, keys),
                                lk_skip(run->type, dqkv, values));
    /* Their order is the back end's own. */
    ops->zero(run->device, args.log_sums, lk_number_bytes(LK_FP32, rows * heads));
}

/* Every `skip`-th row is not counted. */
static const struct {
    int64_t rows, width, vocabulary, skip;
    float spread;
} head_shapes[] = {{1, 1, 2, 2, 1},      {3, 5, 7, 1, 1},       {7, 16, 15, 3, 1},
                   {12, 17, 257, 99, 9}, {5, 390, 33, 4, 0.1F}, {257, 6, 50, 999, 1},
                   {600, 9, 130, 7, 1},  {9, 8, 5001, 5, 1}};

static void run_head(trial *run, int variant) {
    int64_t rows = head_shapes[variant].rows, width = head_shapes[variant].width;
    int64_t vocabulary = head_shapes[variant].vocabulary, skip = head_shapes[variant].skip;
    const lk_operations *ops = trial_begin(
        run, (lk_device_limits){
                 .rows = rows, .hidden = width, .widest = width, .vocabulary = vocabulary});
    int32_t *targets = indices_below(run, rows, vocabulary);
    for (int64_t row = skip - 1; row < rows; row += skip)
        targets[row] = LK_NOT_COUNTED;
    lk_head_args args = {
        rows, width, vocabulary, .targets = targets, .scale = 0.37F, .type = run->type};
    args.x = trial_numbers(run, rows * width, 1);
    args.weight = trial_numbers(run, vocabulary * width, head_shapes[variant].spread);
    for (int gradients = 0; gradients <= 2; gradients++) {
        args.losses = trial_floats(run, rows, 1);
        if (gradients >= 1) args.dx = trial_numbers(run, rows * width, 1);
        if (gradients >= 2) args.dweight = trial_floats(run, vocabulary * width, 1);
        ops->head_loss(run->device, &args);
    }
}

const trial_case trial_cases[] = {
    {"updates", run_updates, COUNT(flat_counts), 0},
    {"sum_squares", run_sum_squares, COUNT(flat_counts), 3e-7},
    {"embed", run_embed, COUNT(row_shapes), 0},
    {"norm", run_norm, 2 * COUNT(row_shapes), 3e-6},
    {"rope", run_rope, COUNT(row_shapes), 3e-7},
    {"activation", run_activation, 4 * COUNT(row_shapes), 3e-6},
    {"linear", run_linear, 2 * COUNT(linear_shapes), 3e-6},
    {"large linear", run_large_linear, 2, 3e-6},
    {"attention", run_attention, COUNT(attention_shapes), 1e-5},
    {"head_loss", run_head, COUNT(head_shapes), 1e-5},
};
const int trial_case_count = COUNT(trial_cases);
