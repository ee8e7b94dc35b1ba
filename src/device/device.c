#include "device/device.h"

#include "device/cpu/cpu.h"
#include "device/reference/reference.h"

int64_t lk_device_scratch_bytes(const lk_device_config *config) {
    return config->kind == LK_DEVICE_CPU ? lk_cpu_scratch_bytes(config)
                                         : lk_reference_scratch_bytes(config);
}

lk_status lk_device_create(const lk_device_config *config, lk_device **device) {
    *device = NULL;
    return config->kind == LK_DEVICE_CPU ? lk_cpu_create(config, device)
                                         : lk_reference_create(config, device);
}

void lk_device_destroy(lk_device *device) {
    if (device) device->ops->destroy(device);
}
