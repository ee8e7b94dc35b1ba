/* The update rules behind one interface. All calls are local. */
#ifndef LK_OPTIM_RULES_H
#define LK_OPTIM_RULES_H

#include "device/device.h"
#include "lockstep/optimizer.h"

lk_status lk_optimizer_check(const lk_optimizer *optimizer);

const char *lk_optimizer_name(const lk_optimizer *optimizer);
int lk_optimizer_state_count(const lk_optimizer *optimizer);
/* NULL past the last. A matrix that Muon orthogonalizes has only the first state. */
const char *lk_optimizer_state_name(const lk_optimizer *optimizer, bool orthogonalized, int state);

/* The factor that brings a gradient of this norm within the limit. */
float lk_clipping_scale(const lk_optimizer *optimizer, double gradient_norm);

/* For what is not orthogonalized. */
void lk_optimizer_apply(const lk_optimizer *optimizer, lk_device *device, const lk_update *update);

#endif
