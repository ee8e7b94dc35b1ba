/* Update rules. A rule sees one slice of one tensor at a time and knows nothing of ranks. */
#ifndef LOCKSTEP_OPTIMIZER_H
#define LOCKSTEP_OPTIMIZER_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { LK_MAX_STATES = 4 };

typedef struct lk_param_group {
    double lr;
    double weight_decay;
    bool orthogonalize; /* under LK_MUON: its tensors, all matrices, take Muon instead of AdamW */
} lk_param_group;

/* Elements [first, first + count) of a tensor. Slices depend on the ranks and buckets, so a rule
 * keeps the same bits only if it treats each element by itself. */
typedef struct lk_update {
    int tensor;
    int64_t first, count;
    float *weights;
    float *states[LK_MAX_STATES]; /* zero before the first update */
    const float *gradient;        /* averaged, but not clipped */
    float gradient_scale;         /* the clipping factor to apply to it */
    double lr, weight_decay;
    int64_t number; /* of this update of this tensor, from 1 */
} lk_update;

typedef struct lk_update_rule {
    const char *name;                       /* checkpoints record it */
    const char *state_names[LK_MAX_STATES]; /* one float per element each; the rest are NULL */
    void (*update)(void *context, const lk_update *update);
    void *context;
} lk_update_rule;

typedef enum lk_optimizer_kind { LK_ADAMW, LK_SGD, LK_CUSTOM_RULE, LK_MUON } lk_optimizer_kind;

/* AdamW, SGD and Muon follow PyTorch's formulas. */
typedef struct lk_optimizer {
    lk_optimizer_kind kind;
    double beta1, beta2, epsilon; /* AdamW */
    double momentum;              /* SGD and Muon */
    lk_update_rule custom;
    double max_gradient_norm; /* clips the norm over all tensors; 0 for no clipping */
} lk_optimizer;

#ifdef __cplusplus
}
#endif
#endif
