/* Each task computes one rectangle of the result, so threads share nothing. For each slab of the
 * depth, a block of `a` stays in the second-level cache while narrow panels of `b` pass through
 * the first. A panel is copied just before its use and was prefetched during the one before, so
 * weights stream from memory behind the arithmetic.
 *
 * A large product takes one level of Strassen's method: seven products of quarters, not eight.
 * Their operands are summed while they are copied, and each result goes from the registers to
 * every quarter that it belongs to, so the method needs no memory of its own. */
#include "device/cpu/product.h"

enum {
    DEEPEST_SLAB = 320, /* fixed, because sums are split between slabs */
    TALLEST_BLOCK = 768,
    CROWDING_STRIDE = 256,  /* rows this far apart fall into a few sets of the cache */
    PAGE_FLOATS = 1024,     /* the processor prefetches by itself only within a page */
    SMALLEST_TASK = 1 << 17 /* multiply-adds that are worth handing to another thread */
};

/* Quarters are numbered 0 and 1 across the top, and 2 and 3 across the bottom. */
enum { NONE = -1 };

/* The quarter `first`, with `second` added or subtracted. For a result it names the quarters that
 * the result is added to, and added to or subtracted from. */
typedef struct quarters {
    int first, second;
    float sign;
} quarters;

typedef struct term {
    quarters a, b, c;
    bool starts_first, starts_second; /* no earlier term goes to that quarter of c */
} term;

static const term whole[] = {{{0, NONE, 1}, {0, NONE, 1}, {0, NONE, 1}, true, false}};
static const term strassen[] = {
    {{0, 3, 1}, {0, 3, 1}, {0, 3, 1}, true, true},
    {{2, 3, 1}, {0, NONE, 1}, {2, 3, -1}, true, false},
    {{3, NONE, 1}, {2, 0, -1}, {0, 2, 1}, false, false},
    {{1, 3, -1}, {2, 3, 1}, {0, NONE, 1}, false, false},
    {{0, 1, 1}, {3, NONE, 1}, {1, 0, -1}, true, false},
    {{0, NONE, 1}, {1, 3, -1}, {1, 3, 1}, false, false},
    {{2, 0, -1}, {0, 1, 1}, {3, NONE, 1}, false, false},
};

typedef struct rectangle {
    int64_t row, rows, first_column, end_column;
} rectangle;

typedef struct product_job {
    const lk_cpu *cpu;
    lk_product product; /* with the sizes of a quarter, if it has seven terms */
    const term *terms;
    int term_count;
    int64_t slab;
    rectangle area;                  /* of the result, or of a quarter */
    int64_t row_parts, column_parts; /* the grid of tasks that covers it */
} product_job;

/* One panel of one term of a task's rectangle. */
typedef struct place {
    int64_t k, column;
    int term;
} place;

/* A worker's scratch: the panel, the tiles, and with bf16 two pieces of b, widened. */
enum { PANEL_FLOATS = DEEPEST_SLAB * LK_WIDEST_PANEL };

static int64_t tiles_floats(void) {
    return TALLEST_BLOCK / LK_TILE_ROWS * lk_tile_floats(DEEPEST_SLAB);
}

lk_scratch_need lk_product_scratch(const lk_device_limits *limits) {
    if (limits->rows == 0) return (lk_scratch_need){0};
    return (lk_scratch_need){.per_worker =
                                 (limits->type == LK_BF16 ? 3 : 1) * PANEL_FLOATS + tiles_floats()};
}

static int64_t offset_of(const lk_matrix *matrix, int64_t i, int64_t j) {
    return matrix->transposed ? j * matrix->stride + i : i * matrix->stride + j;
}

/* factor * values + other, as they lie in a matrix's memory. Without an `other` it is NONE. */
typedef struct piece {
    int64_t values, other;
    int64_t rows, columns;
    float factor;
} piece;

/* Of one quarter or of a sum of two. Quarters are `height` by `width`. */
static piece piece_of(const lk_matrix *matrix, quarters sum, int64_t height, int64_t width,
                      int64_t i, int64_t rows, int64_t j, int64_t columns) {
    piece part = {
        .values = offset_of(matrix, sum.first / 2 * height + i, sum.first % 2 * width + j),
        .other = NONE,
        .rows = matrix->transposed ? columns : rows,
        .columns = matrix->transposed ? rows : columns,
        .factor = sum.sign,
    };
    if (sum.second == NONE) return part;
    part.other = part.values;
    part.values = offset_of(matrix, sum.second / 2 * height + i, sum.second % 2 * width + j);
    return part;
}

static lk_source source_of(const float *data, int64_t stride, piece part) {
    return (lk_source){data + part.values, stride,
                       part.rows,          part.columns,
                       part.factor,        part.other == NONE ? NULL : data + part.other};
}

/* For prefetching alone, which can take two bf16 for a float. */
static lk_source upcoming_source(const lk_product *product, piece part) {
    if (product->b_type == LK_FP32) return source_of(product->b.data, product->b.stride, part);
    if ((uintptr_t)product->b.data % sizeof(float)) return (lk_source){0};
    piece pairs = {part.values / 2, part.other == NONE ? NONE : part.other / 2, part.rows,
                   lk_divide_up(part.columns, 2), 1};
    return source_of(product->b.data, product->b.stride / 2, pairs);
}

/* A piece of b in fp32: where it lies, or widened into `space`. */
static lk_source readable_source(const product_job *job, piece part, float *space) {
    const lk_matrix *b = &job->product.b;
    if (job->product.b_type == LK_FP32) return source_of(b->data, b->stride, part);
    lk_conversion widening = {LK_FP32,      space,     lk_skip(LK_BF16, b->data, part.values),
                              part.columns, b->stride, part.rows,
                              part.columns};
    job->cpu->kernels->convert(&widening);
    part.values = 0;
    if (part.other != NONE) {
        widening.to = space + PANEL_FLOATS;
        widening.from = lk_skip(LK_BF16, b->data, part.other);
        job->cpu->kernels->convert(&widening);
        part.other = PANEL_FLOATS;
    }
    return source_of(space, part.columns, part);
}

static int64_t depth_at(const product_job *job, place at) {
    return lk_min(job->slab, job->product.depth - at.k);
}

/* Panels are about equally wide, since a very narrow one cannot keep the processor busy. */
static int64_t columns_at(const product_job *job, const rectangle *area, place at) {
    int64_t widest = job->cpu->kernels->panel_columns, left = area->end_column - at.column;
    int64_t even = lk_round_up(lk_divide_up(left, lk_divide_up(left, widest)), LK_LINE);
    return lk_min(left, lk_min(even, widest));
}

static piece panel_piece(const product_job *job, const rectangle *area, place at) {
    const lk_product *product = &job->product;
    if (at.k >= product->depth) return (piece){.other = NONE};
    return piece_of(&product->b, job->terms[at.term].b, product->depth, product->columns, at.k,
                    depth_at(job, at), at.column, columns_at(job, area, at));
}

static place next_place(const product_job *job, const rectangle *area, place at) {
    at.column += columns_at(job, area, at);
    if (at.column < area->end_column) return at;
    if (at.term + 1 < job->term_count) return (place){at.k, area->first_column, at.term + 1};
    return (place){at.k + job->slab, area->first_column, 0};
}

static lk_source block_source(const product_job *job, const rectangle *area, place at) {
    const lk_product *product = &job->product;
    return source_of(product->a.data, product->a.stride,
                     piece_of(&product->a, job->terms[at.term].a, product->rows, product->depth,
                              area->row, area->rows, at.k, depth_at(job, at)));
}

/* Gives the panel a block of a: where it lies, or copied into `tiles`. */
static void take_block(const product_job *job, lk_source block, float *tiles, lk_panel *panel) {
    const lk_kernels *kernels = job->cpu->kernels;
    bool transposed = job->product.a.transposed;
    bool slow_steps =
        transposed && (block.stride % CROWDING_STRIDE == 0 || block.stride > PAGE_FLOATS);
    panel->a_in_tiles = !kernels->reads_in_place || block.other || slow_steps;
    if (panel->a_in_tiles) {
        kernels->make_tiles(tiles, &block, transposed);
        panel->a = tiles;
        panel->a_row = 1;
        panel->a_step = LK_TILE_ROWS;
    } else {
        panel->a = block.values;
        panel->a_row = transposed ? 1 : block.stride;
        panel->a_step = transposed ? block.stride : 1;
    }
}

static lk_target target_of(const lk_product *product, int quarter, float sign, bool starts,
                           int64_t row, int64_t column) {
    if (quarter == NONE) return (lk_target){0};
    column += quarter % 2 * product->columns;
    int64_t at = (quarter / 2 * product->rows + row) * product->c_stride + column;
    const float *addend = starts ? product->addend : product->c;
    return (lk_target){product->c + at, addend ? addend + at : NULL,
                       starts && product->bias ? product->bias + column : NULL, sign};
}

/* Where part `part` of `parts` starts, when `count` is cut at multiples of `unit`. */
static int64_t cut(int64_t count, int64_t unit, int64_t part, int64_t parts) {
    return lk_min(lk_divide_up(count, unit) * part / parts * unit, count);
}

static rectangle rectangle_of(const product_job *job, int64_t task) {
    const rectangle *all = &job->area;
    int64_t columns = all->end_column - all->first_column;
    int64_t down = task / job->column_parts, across = task % job->column_parts;
    int64_t row = cut(all->rows, LK_TILE_ROWS, down, job->row_parts);
    int64_t width = job->cpu->kernels->panel_columns;
    return (rectangle){all->row + row, cut(all->rows, LK_TILE_ROWS, down + 1, job->row_parts) - row,
                       all->first_column + cut(columns, width, across, job->column_parts),
                       all->first_column + cut(columns, width, across + 1, job->column_parts)};
}

static void multiply_rectangle(void *context, int64_t task, int worker) {
    const product_job *job = context;
    const lk_product *product = &job->product;
    const lk_kernels *kernels = job->cpu->kernels;
    float *space = lk_worker_scratch(job->cpu, worker), *tiles = space + PANEL_FLOATS;
    rectangle area = rectangle_of(job, task);
    lk_panel panel = {.rows = area.rows,
                      .b = space,
                      .b_step = lk_round_up(kernels->panel_columns, LK_LINE),
                      .c_stride = product->c_stride};
    place at = {.column = area.first_column};
    piece next = panel_piece(job, &area, at);
    while (at.k < product->depth) {
        const term *now = &job->terms[at.term];
        panel.depth = depth_at(job, at);
        panel.columns = columns_at(job, &area, at);
        panel.targets[0] = target_of(product, now->c.first, 1, now->starts_first && at.k == 0,
                                     area.row, at.column);
        panel.targets[1] = target_of(product, now->c.second, now->c.sign,
                                     now->starts_second && at.k == 0, area.row, at.column);
        if (at.column == area.first_column)
            take_block(job, block_source(job, &area, at), tiles, &panel);
        lk_source source = readable_source(job, next, tiles + tiles_floats());
        (product->b.transposed ? kernels->transpose : kernels->copy)(space, panel.b_step, &source);
        at = next_place(job, &area, at);
        next = panel_piece(job, &area, at);
        source = upcoming_source(product, next);
        kernels->multiply_streaming(&panel, &source);
        lk_pool_poll(job->cpu->pool, worker);
    }
}

static int64_t tiles_of(const product_job *job) {
    return lk_divide_up(job->area.rows, LK_TILE_ROWS);
}

static int64_t panels_of(const product_job *job) {
    return lk_divide_up(job->area.end_column - job->area.first_column,
                        job->cpu->kernels->panel_columns);
}

/* Picks the grid whose busiest thread has the least to do, counting the copies. */
static void choose_grid(product_job *job, int64_t threads) {
    int64_t width = job->cpu->kernels->panel_columns;
    int64_t tiles = tiles_of(job), panels = panels_of(job);
    int64_t tallest = lk_min(job->cpu->cache_floats / job->slab, TALLEST_BLOCK);
    int64_t fewest_down = lk_divide_up(tiles, lk_max(tallest / LK_TILE_ROWS, 1));
    int64_t fewest_across = job->term_count == 1 ? 1 : lk_divide_up(panels * width, 1024);
    int64_t copy_a = 8, copy_b = 6; /* in multiply-adds, per element */
    int64_t best = INT64_MAX;
    for (int64_t down = fewest_down; down < fewest_down + threads && down <= tiles; down++) {
        for (int64_t across = fewest_across; across < fewest_across + threads && across <= panels;
             across++) {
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

static bool is_shared_by_rows(const product_job *job) {
    return job->row_parts % job->cpu->threads == 0;
}

static int64_t items_to_share(const product_job *job) {
    return is_shared_by_rows(job) ? tiles_of(job) : panels_of(job);
}

/* Strips must need no more copies than the grid, and be wide enough to cut finely. Many tasks even
 * out by themselves. */
static bool suits_shares(const product_job *job) {
    int64_t threads = job->cpu->threads;
    return threads > 1 && (is_shared_by_rows(job) || job->column_parts % threads == 0) &&
           items_to_share(job) >= 8 * threads && job->row_parts * job->column_parts <= 8 * threads;
}

static void multiply_strip(void *context, int64_t first, int64_t end, int worker) {
    product_job strip = *(const product_job *)context;
    int64_t width = strip.cpu->kernels->panel_columns;
    if (is_shared_by_rows(&strip)) {
        strip.area.row = first * LK_TILE_ROWS;
        strip.area.rows = lk_min(end * LK_TILE_ROWS, strip.area.rows) - strip.area.row;
    } else {
        strip.area.first_column = first * width;
        strip.area.end_column = lk_min(end * width, strip.area.end_column);
    }
    choose_grid(&strip, 1);
    for (int64_t task = 0; task < strip.row_parts * strip.column_parts; task++)
        multiply_rectangle(&strip, task, worker);
}

static void run_terms(const lk_cpu *cpu, lk_product product, const term *terms, int term_count) {
    if (product.rows == 0 || product.columns == 0 || product.depth == 0) return;
    int64_t slabs = lk_divide_up(product.depth, DEEPEST_SLAB);
    int64_t slab = lk_round_up(lk_divide_up(product.depth, slabs), LK_LINE);
    product_job job = {cpu, product, terms, term_count, slab, {0, product.rows, 0, product.columns},
                       1,   1};
    int64_t work = product.rows * product.columns * product.depth;
    choose_grid(&job, lk_max(lk_min(cpu->threads, work / SMALLEST_TASK), 1));
    if (suits_shares(&job))
        lk_run_shares(cpu->pool, cpu->paces, cpu->threads, items_to_share(&job), multiply_strip,
                      &job);
    else
        lk_pool_run(cpu->pool, job.row_parts * job.column_parts, multiply_rectangle, &job);
}

/* The part of a product from row i, column j and depth k on, cut to these sizes. A part of the
 * depth that is not the first adds to the result. */
static lk_product part_of(lk_product product, int64_t i, int64_t rows, int64_t j, int64_t columns,
                          int64_t k, int64_t depth) {
    int64_t at = i * product.c_stride + j;
    const float *addend = k ? product.c : product.addend;
    product.a.data = lk_skip(LK_FP32, product.a.data, offset_of(&product.a, i, k));
    product.b.data = lk_skip(product.b_type, product.b.data, offset_of(&product.b, k, j));
    return (lk_product){rows,
                        columns,
                        depth,
                        product.a,
                        product.b,
                        product.b_type,
                        product.bias && !k ? product.bias + j : NULL,
                        addend ? addend + at : NULL,
                        product.c + at,
                        product.c_stride,
                        product.uneven};
}

/* In a smaller product the extra copies cost as much as the eighth that is saved. */
static bool worth_quartering(const lk_product *product) {
    return !product->uneven && product->rows >= 256 && product->columns >= 256 &&
           product->depth >= 256;
}

void lk_cpu_multiply(const lk_cpu *cpu, const lk_product *product) {
    if (!worth_quartering(product)) {
        run_terms(cpu, *product, whole, 1);
        return;
    }
    /* The quarters are whole cache lines wide. What is left over takes plain products. */
    int64_t rows = product->rows / 2 * 2, depth = product->depth / 2 * 2;
    int64_t columns = product->columns - product->columns % (2 * LK_LINE);
    run_terms(cpu, part_of(*product, 0, rows / 2, 0, columns / 2, 0, depth / 2), strassen, 7);
    if (depth < product->depth)
        run_terms(cpu, part_of(*product, 0, rows, 0, columns, depth, 1), whole, 1);
    if (columns < product->columns)
        run_terms(
            cpu, part_of(*product, 0, rows, columns, product->columns - columns, 0, product->depth),
            whole, 1);
    if (rows < product->rows)
        run_terms(cpu, part_of(*product, rows, 1, 0, product->columns, 0, product->depth), whole,
                  1);
}
