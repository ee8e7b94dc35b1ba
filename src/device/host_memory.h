/* The memory entries of the operation table, for back ends whose memory is the host's. */
#ifndef LK_DEVICE_HOST_MEMORY_H
#define LK_DEVICE_HOST_MEMORY_H

#include "device/operations.h"

/* None of these uses the device, which may be NULL. */
void *lk_host_allocate(lk_device *device, int64_t bytes);
void lk_host_release(lk_device *device, void *memory, int64_t bytes);
void lk_host_transfer(lk_device *device, void *to, const void *from, int64_t bytes);

#endif
