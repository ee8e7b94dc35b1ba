/* The matrix product's innermost loops, and the copies that feed them. */
#ifndef LK_DEVICE_CPU_KERNELS_MULTIPLY_H
#define LK_DEVICE_CPU_KERNELS_MULTIPLY_H

#include "device/cpu/kernels/vector.h"

enum { PANEL_COLUMNS = TILE_VECTORS * LANES };

typedef struct tile {
    vec sums[LK_TILE_ROWS][TILE_VECTORS];
} tile;

SPECIALIZED void accumulate_tile(tile *sums, const lk_panel *panel, const float *a, int rows,
                                 int vectors) {
    const float *b = panel->b;
    int64_t a_row = panel->a_row, a_step = panel->a_step, b_step = panel->b_step;
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < vectors; j++)
        sums->sums[i][j] = vec_all(0);
#pragma GCC unroll 2
    for (int64_t left = panel->depth; left > 0; left--, a += a_step, b += b_step) {
        vec across[TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) across[j] = vec_load(b + j * LANES);
        UNROLLED for (int i = 0; i < rows; i++) {
            vec factor = vec_all(a[i * a_row]);
            UNROLLED for (int j = 0; j < vectors; j++) sums->sums[i][j] =
                vec_fma(factor, across[j], sums->sums[i][j]);
        }
    }
}

SPECIALIZED void add_to_tile(tile *sums, const float *addend, int64_t stride, int rows, int vectors,
                             int64_t columns) {
    UNROLLED for (int i = 0; i < rows; i++, addend += stride)
        UNROLLED for (int j = 0; j < vectors; j++)
            sums->sums[i][j] = vec_add(sums->sums[i][j], load_until(addend, j * LANES, columns));
}

SPECIALIZED void multiply_tile(const lk_panel *panel, int64_t row, const float *a, int rows,
                               int vectors, int64_t columns) {
    int64_t stride = panel->c_stride;
    float *c = panel->c + row * stride;
    tile sums;
    accumulate_tile(&sums, panel, a, rows, vectors);
    if (panel->bias) add_to_tile(&sums, panel->bias, 0, rows, vectors, columns);
    if (panel->addend)
        add_to_tile(&sums, panel->addend + row * stride, stride, rows, vectors, columns);
    UNROLLED for (int i = 0; i < rows; i++, c += stride) UNROLLED for (int j = 0; j < vectors; j++)
        store_until(c, j * LANES, columns, sums.sums[i][j]);
}

SPECIALIZED void prefetch_runs(const float *start, int64_t runs, int64_t length, int64_t stride) {
    for (int64_t run = 0; run < runs; run++, start += stride) {
        for (int64_t i = 0; i < length; i += LK_LINE)
            __builtin_prefetch(start + i);
        __builtin_prefetch(start + length - 1);
    }
}

SPECIALIZED void multiply_tiles(const lk_panel *panel, int vectors, int64_t columns) {
    const lk_upcoming *next = &panel->upcoming;
    int64_t whole = panel->rows / LK_TILE_ROWS, row = 0, fetched = 0;
    int64_t share = next->runs ? lk_divide_up(next->runs, lk_max(whole, 1)) : 0;
    const float *a = panel->a;
    for (int64_t t = 0; t < whole; t++, row += LK_TILE_ROWS, a += panel->a_tile) {
        int64_t runs = lk_min(share, next->runs - fetched), at = row * panel->c_stride;
        if (runs)
            prefetch_runs(next->start + fetched * next->stride, runs, next->length, next->stride);
        fetched += runs;
        prefetch_runs(panel->c + at, LK_TILE_ROWS, columns, panel->c_stride);
        if (panel->addend && panel->addend != panel->c)
            prefetch_runs(panel->addend + at, LK_TILE_ROWS, columns, panel->c_stride);
        multiply_tile(panel, row, a, LK_TILE_ROWS, vectors, columns);
    }
    int64_t left = panel->rows - row;
    if (left == 5) multiply_tile(panel, row, a, 5, vectors, columns);
    if (left == 4) multiply_tile(panel, row, a, 4, vectors, columns);
    if (left == 3) multiply_tile(panel, row, a, 3, vectors, columns);
    if (left == 2) multiply_tile(panel, row, a, 2, vectors, columns);
    if (left == 1) multiply_tile(panel, row, a, 1, vectors, columns);
}

static void multiply(const lk_panel *panel) {
    int64_t columns = panel->columns, vectors = lk_divide_up(columns, LANES);
    if (columns == PANEL_COLUMNS)
        multiply_tiles(panel, TILE_VECTORS, PANEL_COLUMNS);
    else if (vectors == TILE_VECTORS)
        multiply_tiles(panel, TILE_VECTORS, columns);
    else if (vectors == TILE_VECTORS - 1)
        multiply_tiles(panel, TILE_VECTORS - 1, columns);
    else if (TILE_VECTORS > 2)
        vectors == 2 ? multiply_tiles(panel, 2, columns) : multiply_tiles(panel, 1, columns);
}

static void transpose(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
    int64_t square_rows = rows - rows % SQUARE, square_columns = columns - columns % SQUARE;
    for (int64_t row = 0; row < square_rows; row += SQUARE)
        for (int64_t column = 0; column < square_columns; column += SQUARE)
            transpose_square(to + column * to_stride + row, to_stride,
                             from + row * from_stride + column, from_stride);
    for (int64_t row = square_columns < columns ? 0 : square_rows; row < rows; row++)
        for (int64_t column = row < square_rows ? square_columns : 0; column < columns; column++)
            to[column * to_stride + row] = from[row * from_stride + column];
}

SPECIALIZED void copy_scaled(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                             int64_t rows, int64_t columns, float scale) {
    for (int64_t row = 0; row < rows; row++, to += to_stride, from += from_stride)
        for (int64_t i = 0; i < lk_round_up(columns, LK_LINE); i += LANES)
            vec_store(to + i, vec_multiply(load_until(from, i, columns), vec_all(scale)));
}

static void copy_rows(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns, float scale) {
    if (columns == PANEL_COLUMNS)
        copy_scaled(to, to_stride, from, from_stride, rows, PANEL_COLUMNS, scale);
    else
        copy_scaled(to, to_stride, from, from_stride, rows, columns, scale);
}

static double saturate(int64_t rounds, float *sink) {
    enum { CHAINS = LK_TILE_ROWS * TILE_VECTORS };
    vec chains[CHAINS], factor = vec_all(*sink);
    UNROLLED for (int i = 0; i < CHAINS; i++) chains[i] = vec_all((float)i);
    for (int64_t round = 0; round < rounds; round++)
        UNROLLED for (int i = 0; i < CHAINS; i++) chains[i] = vec_fma(factor, factor, chains[i]);
    UNROLLED for (int i = 1; i < CHAINS; i++) chains[0] = vec_add(chains[0], chains[i]);
    *sink = vec_total(chains[0]);
    return 2.0 * LANES * CHAINS * (double)rounds;
}

#endif
