/* The matrix product behind linear layers and the output head, on all threads. It uses the
 * workers' scratch and leaves the shared scratch alone. */
#ifndef LK_DEVICE_CPU_PRODUCT_H
#define LK_DEVICE_CPU_PRODUCT_H

#include "device/cpu/cpu.h"

/* Element (i, j) is at data[i * stride + j], or at data[j * stride + i] if transposed. */
typedef struct lk_matrix {
    const void *data;
    int64_t stride;
    bool transposed;
} lk_matrix;

/* c = a b + bias + addend */
typedef struct lk_product {
    int64_t rows, columns, depth;
    lk_matrix a;           /* [rows, depth] */
    lk_matrix b;           /* [depth, columns] */
    lk_number_type b_type; /* all else is fp32 */
    const float *bias;     /* [columns] or NULL */
    const float *addend;   /* laid out as c, which it may be; or NULL */
    float *c;              /* [rows, columns] */
    int64_t c_stride;
    /* The rows of c differ by many orders of magnitude. Strassen's method would leave the large
     * ones' rounding errors in the small ones, and is not used. */
    bool uneven;
} lk_product;

void lk_cpu_multiply(const lk_cpu *cpu, const lk_product *product);

#endif
