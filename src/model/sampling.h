/* Choosing the next token from logits, on the host. */
#ifndef LK_MODEL_SAMPLING_H
#define LK_MODEL_SAMPLING_H

#include <stdint.h>

typedef struct lk_sampling {
    double temperature; /* 0 takes the likeliest token, and the lowest id among equals */
    double top_p;       /* keeps the fewest likeliest tokens that have this probability together */
} lk_sampling;

typedef struct lk_candidate {
    double weight;
    int32_t token;
} lk_candidate;

/* `logits` and `scratch` are [vocabulary], and `draw` is uniform in [0, 1). A logit of -infinity
 * rules its token out. Returns -1 if all are ruled out, or if any is NaN or +infinity. */
int32_t lk_sample_token(const lk_sampling *sampling, const float *logits, int32_t vocabulary,
                        double draw, lk_candidate *scratch);

#endif
