/* Muon as in PyTorch, but in fp32: Nesterov momentum, five Newton-Schulz iterations towards the
 * nearest orthogonal matrix, and a step scaled by sqrt(max(1, rows / columns)). Local. */
#ifndef LK_OPTIM_MUON_H
#define LK_OPTIM_MUON_H

#include "device/device.h"
#include "lockstep/optimizer.h"
#include "lockstep/tensor.h"

/* In floats. */
int64_t lk_muon_workspace(const lk_tensor_spec *matrix);

/* `update` points at the start of the matrix, and all of it is updated. */
void lk_muon_apply(const lk_optimizer *muon, lk_device *device, const lk_update *update,
                   const lk_tensor_spec *matrix, float *workspace);

#endif
