/* Each task computes one rectangle of the result, so threads share nothing. For each slab of the
 * depth, a block of `a` stays in the second-level cache while narrow panels of `b` pass through
 * the first. A panel is copied just before its use and was prefetched during the one before, so
 * weights stream from memory behind the arithmetic. */
#include "device/cpu/product.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEEPEST_SLAB = 384, /* fixed, because sums are split between slabs */
    TALLEST_BLOCK = 768,
    SMALLEST_TASK = 1 << 17 /* multiply-adds that are worth handing to another thread */
};

typedef struct product_job {
    const lk_cpu *cpu;
    const lk_product *product;
    int64_t slab;
    int64_t row_parts, column_parts; /* the grid of tasks */
} product_job;

lk_scratch_need lk_product_scratch(const lk_device_limits *limits) {
    if (limits->rows == 0) return (lk_scratch_need){0};
    return (lk_scratch_need){.per_worker = DEEPEST_SLAB * (LK_WIDEST_PANEL + TALLEST_BLOCK)};
}

static const float *element(const lk_matrix *matrix, int64_t i, int64_t j) {
    return matrix->data + (matrix->transposed ? j * matrix->stride + i : i * matrix->stride + j);
}

/* Copies a transposed block into tiles of [depth, LK_TILE_ROWS]. Eight steps at a time fill whole
 * cache lines. */
static void pack_tiles(float *to, const float *from, int64_t stride, int64_t rows, int64_t depth) {
    int64_t whole = rows - rows % LK_TILE_ROWS;
    for (int64_t k = 0; k < depth; k += 8) {
        int64_t end = lk_min(k + 8, depth);
        for (int64_t row = 0; row < whole; row += LK_TILE_ROWS)
            for (int64_t step = k; step < end; step++)
                memcpy(to + row * depth + step * LK_TILE_ROWS, from + step * stride + row,
                       LK_TILE_ROWS * sizeof(float));
        for (int64_t row = whole; row < rows; row++)
            for (int64_t step = k; step < end; step++)
                to[whole * depth + step * LK_TILE_ROWS + row - whole] = from[step * stride + row];
    }
}

static void prepare_block(lk_panel *panel, const lk_matrix *a, int64_t row, int64_t k,
                          float *space) {
    if (a->transposed) {
        pack_tiles(space, element(a, row, k), a->stride, panel->rows, panel->depth);
        panel->a = space;
        panel->a_tile = LK_TILE_ROWS * panel->depth;
        panel->a_row = 1;
        panel->a_step = LK_TILE_ROWS;
    } else {
        panel->a = element(a, row, k);
        panel->a_tile = LK_TILE_ROWS * a->stride;
        panel->a_row = a->stride;
        panel->a_step = 1;
    }
}

static void pack_panel(const lk_kernels *kernels, const lk_panel *panel, const lk_matrix *b,
                       int64_t k, int64_t column, float *space) {
    const float *from = element(b, k, column);
    if (!b->transposed) {
        kernels->copy_rows(space, panel->b_step, from, b->stride, panel->depth, panel->columns, 1);
        return;
    }
    if (panel->columns % LK_LINE)
        memset(space, 0, (size_t)(panel->depth * panel->b_step) * sizeof(float));
    kernels->transpose(space, panel->b_step, from, b->stride, panel->columns, panel->depth);
}

static lk_upcoming source_of(const lk_matrix *b, int64_t k, int64_t depth, int64_t column,
                             int64_t columns) {
    if (depth <= 0) return (lk_upcoming){0};
    const float *start = element(b, k, column);
    return b->transposed ? (lk_upcoming){start, columns, depth, b->stride}
                         : (lk_upcoming){start, depth, columns, b->stride};
}

/* Where part `part` of `parts` starts, when `count` is cut at multiples of `unit`. */
static int64_t cut(int64_t count, int64_t unit, int64_t part, int64_t parts) {
    return lk_min(lk_divide_up(count, unit) * part / parts * unit, count);
}

static void multiply_rectangle(void *context, int64_t task, int worker) {
    const product_job *job = context;
    const lk_product *product = job->product;
    const lk_kernels *kernels = job->cpu->kernels;
    int64_t width = kernels->panel_columns;
    int64_t down = task / job->column_parts, across = task % job->column_parts;
    int64_t row = cut(product->rows, LK_TILE_ROWS, down, job->row_parts);
    int64_t first = cut(product->columns, width, across, job->column_parts);
    int64_t end = cut(product->columns, width, across + 1, job->column_parts);
    float *panel_space = lk_worker_scratch(job->cpu, worker);
    float *block_space = panel_space + DEEPEST_SLAB * LK_WIDEST_PANEL;
    lk_panel panel = {
        .rows = cut(product->rows, LK_TILE_ROWS, down + 1, job->row_parts) - row,
        .b = panel_space,
        .b_step = lk_round_up(width, LK_LINE),
        .c_stride = product->c_stride,
    };
    for (int64_t k = 0; k < product->depth; k += job->slab) {
        panel.depth = lk_min(job->slab, product->depth - k);
        prepare_block(&panel, &product->a, row, k, block_space);
        for (int64_t column = first; column < end; column += width) {
            int64_t at = row * product->c_stride + column;
            const float *addend = k ? product->c : product->addend;
            panel.columns = lk_min(width, end - column);
            panel.c = product->c + at;
            panel.addend = addend ? addend + at : NULL;
            panel.bias = k == 0 && product->bias ? product->bias + column : NULL;
            bool last = column + width >= end;
            int64_t next_k = last ? k + job->slab : k, next = last ? first : column + width;
            panel.upcoming =
                source_of(&product->b, next_k, lk_min(job->slab, product->depth - next_k), next,
                          lk_min(width, end - next));
            pack_panel(kernels, &panel, &product->b, k, column, panel_space);
            kernels->multiply(&panel);
            lk_pool_poll(job->cpu->pool, worker);
        }
    }
}

/* Picks the grid whose busiest thread has the least to do, counting the copies. */
static void choose_grid(product_job *job) {
    const lk_product *product = job->product;
    int64_t width = job->cpu->kernels->panel_columns;
    int64_t tiles = lk_divide_up(product->rows, LK_TILE_ROWS),
            panels = lk_divide_up(product->columns, width);
    int64_t tallest = lk_min(job->cpu->cache_floats * 3 / 4 / job->slab, TALLEST_BLOCK);
    int64_t fewest = lk_divide_up(tiles, lk_max(tallest / LK_TILE_ROWS, 1));
    int64_t work = product->rows * product->columns * product->depth;
    int64_t threads = lk_max(lk_min(job->cpu->threads, work / SMALLEST_TASK), 1);
    int64_t copy_a = product->a.transposed ? 8 : 2, copy_b = 6; /* in multiply-adds, per element */
    int64_t best = INT64_MAX;
    for (int64_t down = fewest; down < fewest + threads && down <= tiles; down++) {
        for (int64_t across = 1; across <= threads && across <= panels; across++) {
            int64_t rows = lk_divide_up(tiles, down) * LK_TILE_ROWS;
            int64_t columns = lk_divide_up(panels, across) * width;
            int64_t cost =
                lk_divide_up(down * across, threads) * (rows + copy_b) * (columns + copy_a);
            if (cost >= best) continue;
            best = cost;
            job->row_parts = down;
            job->column_parts = across;
        }
    }
}

void lk_cpu_multiply(const lk_cpu *cpu, const lk_product *product) {
    int64_t slabs = lk_divide_up(product->depth, DEEPEST_SLAB);
    product_job job = {cpu, product, lk_round_up(lk_divide_up(product->depth, slabs), LK_LINE), 1,
                       1};
    choose_grid(&job);
    lk_pool_run(cpu->pool, job.row_parts * job.column_parts, multiply_rectangle, &job);
}
