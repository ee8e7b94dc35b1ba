/* How a model describes its parameters: a table of fp32 tensors, and the modules that use them.
 * Everywhere else a tensor is named by its index in the table. */
#ifndef LOCKSTEP_TENSOR_H
#define LOCKSTEP_TENSOR_H

#include <stdbool.h>
#include <stdint.h>

#include "lockstep/status.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { LK_MAX_DIMENSIONS = 6, LK_MAX_TENSORS = 65536 };

typedef struct lk_tensor_spec {
    const char *name;                 /* unique; the tensor's name in saved files */
    int dimensions;                   /* 0 for a scalar */
    int64_t shape[LK_MAX_DIMENSIONS]; /* row-major */
    int group;                        /* its parameter group */
    bool frozen;                      /* no gradient, no optimizer state, never updated */
} lk_tensor_spec;

/* Tensors that the model holds at the same time. A tied tensor is listed by several modules. */
typedef struct lk_module_spec {
    const int *tensors;
    int tensor_count;
    bool lookup; /* backward does not read the weights, as in an embedding */
} lk_module_spec;

/* Both lists are in the order of the forward pass. Without modules, each tensor is its own. */
typedef struct lk_tensor_table {
    const lk_tensor_spec *tensors;
    int tensor_count;
    const lk_module_spec *modules;
    int module_count;
} lk_tensor_table;

/* Supplies elements [first, first + count) of a tensor, in host memory. Tensors are asked for in
 * table order and in pieces, so a model of any size streams through a small buffer. */
typedef struct lk_tensor_reader {
    void *context;
    lk_status (*read)(void *context, int tensor, int64_t first, int64_t count, float *values);
} lk_tensor_reader;

/* Receives elements [first, first + count) of a tensor; `values` lasts for the call only. */
typedef struct lk_tensor_writer {
    void *context;
    lk_status (*write)(void *context, int tensor, int64_t first, int64_t count,
                       const float *values);
} lk_tensor_writer;

int64_t lk_tensor_elements(const lk_tensor_spec *tensor);

#ifdef __cplusplus
}
#endif
#endif
