/* A strict lender of tensors for the model's tests. It fails the test on any call that breaks the
 * protocol of model.h, and fills with NaN whatever the model has no right to read. */
#ifndef LK_TESTS_MODEL_LENDER_H
#define LK_TESTS_MODEL_LENDER_H

#include "model/model.h"

typedef struct lender {
    lk_arena arena;
    lk_model_config config;
    lk_tensor_table table;
    lk_tensor_spec *tensors; /* the table's; a test may freeze some */
    int64_t *offsets;        /* [tensors + 1] into the arrays of floats */
    int64_t parameters;
    float *weights;   /* [parameters]: the true values, which a test may change */
    float *gradients; /* [parameters]: as they were when marked ready */

    lk_number_type type;
    void *lent_weights;    /* [parameters] of that type: what the model sees */
    float *lent_gradients; /* [parameters]: the same */
    struct loan *loans;    /* [tensors] */
    int last_ready;
    int calls, failing_call; /* the call of this number, from 1, fails */
    uint64_t history;        /* a hash of the acquisitions and releases, in order */

    lk_device *device;
    lk_model *model;
} lender;

/* The weights are random and large enough that every tensor matters to the loss. */
lender *lender_create(const lk_model_config *config, lk_model_shape shape, lk_device_kind kind,
                      int threads);
void lender_destroy(lender *self);

/* These run the model, check that it gave everything back, and return the loss. */
double lender_train(lender *self, const lk_micro_batch *batch, float scale);
double lender_evaluate(lender *self, const lk_micro_batch *batch);

/* Forgets a pass that failed half way. */
void lender_reset(lender *self);

#endif
