#include "device/device.h"

#include <inttypes.h>

#include "device/cpu/cpu.h"
#include "device/cuda/cuda.h"
#include "device/reference/reference.h"

int64_t lk_device_scratch_bytes(const lk_device_config *config) {
    if (config->kind == LK_DEVICE_CUDA) return lk_cuda_scratch_bytes(config);
    return config->kind == LK_DEVICE_CPU ? lk_cpu_scratch_bytes(config)
                                         : lk_reference_scratch_bytes(config);
}

lk_status lk_device_memory(const lk_device_config *config, lk_device_room *room) {
    *room = (lk_device_room){0};
    if (config->kind != LK_DEVICE_CUDA) return lk_ok();
    return lk_cuda_memory(config->local_rank, &room->free_bytes, &room->total_bytes, &room->count);
}

lk_status lk_device_create(const lk_device_config *config, lk_device **device) {
    *device = NULL;
    if (config->kind == LK_DEVICE_CUDA) return lk_cuda_create(config, device);
    return config->kind == LK_DEVICE_CPU ? lk_cpu_create(config, device)
                                         : lk_reference_create(config, device);
}

lk_status lk_device_is_full(const lk_device *device, int64_t bytes, const char *what) {
    if (device->failure.code) return device->failure;
    return lk_fail(LK_NO_MEMORY, "out of %smemory for %" PRId64 " MiB of %s",
                   device->kind == LK_DEVICE_CUDA ? "GPU " : "", lk_divide_up(bytes, 1 << 20),
                   what);
}

void lk_device_destroy(lk_device *device) {
    if (device) device->ops->destroy(device);
}
