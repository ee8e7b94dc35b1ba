/* Checking and copying a caller's tensor table. */
#ifndef LK_BASE_TENSOR_TABLE_H
#define LK_BASE_TENSOR_TABLE_H

#include "base/arena.h"
#include "base/status.h"
#include "lockstep/tensor.h"

/* All tensors of a table together: every count of bytes derived from this fits in 63 bits. */
static const int64_t lk_max_parameters = (int64_t)1 << 42;

/* Checks names, shapes and modules. The copy lives in `arena` and always has its modules. */
lk_status lk_table_copy(lk_arena *arena, const lk_tensor_table *table, lk_tensor_table *copy);

int64_t lk_table_elements(const lk_tensor_table *table);

typedef struct lk_shape_text {
    char text[LK_MAX_DIMENSIONS * 22 + 3];
} lk_shape_text;

/* "[49152, 576]", for messages. */
lk_shape_text lk_describe_shape(const int64_t *shape, int dimensions);

#endif
