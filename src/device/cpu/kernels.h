/* The inner loops, which exist once for each instruction set. They run on one thread and know
 * nothing of caches. Every set gives the same bits. Strides count floats. */
#ifndef LK_DEVICE_CPU_KERNELS_H
#define LK_DEVICE_CPU_KERNELS_H

#include "base/status.h"
#include "device/operations.h"

enum {
    LK_TILE_ROWS = 6,     /* of the piece of a product that stays in registers */
    LK_WIDEST_PANEL = 64, /* the most columns of that piece on any instruction set */
    LK_SCORE_STRIDE = 112, /* of everything in attention that has a column per query */
    LK_LINE = 16          /* floats in a cache line, and lanes in a reduction */
};

/* Memory that is needed next: `runs` runs of `length` floats. */
typedef struct lk_upcoming {
    const float *start;
    int64_t runs, length, stride;
} lk_upcoming;

/* c = a b + bias + addend, for at most panel_columns columns. Each element of a b is one chain of
 * fused multiply-adds in order of depth. */
typedef struct lk_panel {
    int64_t rows, columns, depth;
    const float *a; /* (row, k) is at row / 6 * a_tile + row % 6 * a_row + k * a_step */
    int64_t a_tile, a_row, a_step;
    const float *b; /* [depth, columns], readable up to a multiple of LK_LINE columns */
    int64_t b_step;
    const float *bias;   /* [columns] or NULL */
    const float *addend; /* laid out as c, which it may be; or NULL */
    float *c;
    int64_t c_stride;
    lk_upcoming upcoming; /* prefetched a little at a time */
} lk_panel;

/* Attention scores with a row per key and a column per query, so that a softmax runs down the
 * columns and never across the lanes of a vector. Query j sees the keys up to j + shift. */
typedef struct lk_scores {
    float *values;
    int64_t keys;    /* rows up to the next multiple of LK_LINE may be overwritten */
 int64_t queries; /* a multiple of LK_LINE */
    int64_t shift;
} lk_scores;

typedef struct lk_kernels {
    const char *name;
    int64_t panel_columns;

    void (*multiply)(const lk_panel *);
    /* to[column * to_stride + row] = from[row * from_stride + column] */
    void (*transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns);
    /* Copies rows times `scale`, and fills them with zeros up to a multiple of LK_LINE columns. */
    void (*copy_rows)(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns, float scale);
    float (*dot)(const float *a, const float *b, int64_t count);
    /* to += scale * from */
    void (*add_scaled)(float *to, const float *from, int64_t count, float scale);

    /* As in the operation table, on the elements from `first` up to `end`. */
    void (*sum)(float *to, const float *const *terms, int term_count, float scale, int64_t first,
                int64_t end);
    void (*sum_squares)(const float *x, int64_t count, lk_exact_sum *total);
    void (*adamw)(const lk_adamw_args *, int64_t first, int64_t end);
    void (*sgd)(const lk_sgd_args *, int64_t first, int64_t end);

    /* As in the operation table, on the one run or row at `offset` or `row`. The gradients of the
     * gain and the bias are added to. */
    void (*norm)(const lk_norm_args *, int64_t offset, float *y);
    void (*norm_backward)(const lk_norm_args *, int64_t offset, const float *dy, bool add,
                          float *dx, float *dgain, float *dbias);
    void (*rope)(const lk_rope_args *, int64_t row, bool inverse, float *x);
    void (*activation)(const lk_activation_args *, int64_t row, float *y);
    void (*activation_backward)(const lk_activation_args *, int64_t row, const float *dy,
                                float *dx);

    /* x = exp(x - *largest), where *largest is set to the largest x. Returns their sum. */
    float (*exponentiate)(float *x, int64_t count, float *largest);
    /* One step of an online softmax: scores become exp(score - largest), and each query's
     * `largest`, `sums` and column of `out` ([head_size, queries]) are
     * brought up to date. */
    void (*weigh_scores)(const lk_scores *, float *largest, float *sums, float *out,
                         int64_t head_size);
    /* Scores become probabilities, and `gradients` those of the scores instead of those of the
     * probabilities. `expected` is each query's mean of the latter. */
    void (*weigh_scores_backward)(const lk_scores *, const float *log_sums, const float *expected,
                                  float *gradients);

    /* Independent multiply-adds in registers, to measure the processor's limit. Returns the number
     * of floating-point operations. */
    double (*saturate)(int64_t rounds, float *sink);
} lk_kernels;

extern const lk_kernels lk_portable_kernels, lk_avx2_kernels, lk_avx512_kernels, lk_neon_kernels;

enum { LK_MAX_ISAS = 3 };

/* The sets that this processor runs, fastest first. Returns their number. */
int lk_usable_kernels(const lk_kernels *usable[LK_MAX_ISAS]);

/* The fastest set, or the one that the environment variable LOCKSTEP_ISA names. */
lk_status lk_choose_kernels(const lk_kernels **kernels);

#endif
