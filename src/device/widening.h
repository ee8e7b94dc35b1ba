/* bf16 for the host's back ends, which compute in fp32. Each operation widens its activations,
 * gains and biases into scratch, runs the back end's own operation, and rounds each result once.
 *
 * Weight matrices are too large for that. So to a back end's own embed, linear and head operations,
 * `type` is that of the weight matrices alone, which they read where they lie. */
#ifndef LK_DEVICE_WIDENING_H
#define LK_DEVICE_WIDENING_H

#include "device/conversion.h"
#include "device/device.h"

typedef void lk_converter(lk_device *, const lk_conversion *);

/* Part of a back end's struct. */
typedef struct lk_widening {
    lk_operations ops; /* first, so that device->ops leads here */
    const lk_operations *plain;
    lk_converter *convert;
    float *scratch;
    int64_t bytes;
} lk_widening;

int64_t lk_widening_bytes(const lk_device_limits *limits);

/* Puts itself in front of device->ops, if the limits ask for bf16. */
lk_status lk_widening_begin(lk_widening *widening, lk_device *device,
                            const lk_device_limits *limits, lk_converter *convert);
/* Also for one that is zeroed, or failed to begin. */
void lk_widening_end(lk_widening *widening);

#endif
