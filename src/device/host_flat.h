/* Operations on flat ranges that both host back ends share. They are light enough beside the
 * transfers and products around them that plain C serves. None uses the device. */
#ifndef LK_DEVICE_HOST_FLAT_H
#define LK_DEVICE_HOST_FLAT_H

#include "device/operations.h"

void lk_host_add_losses(lk_device *device, const float *losses, int64_t count, double scale,
                        lk_exact_sum *total);
void lk_host_divide_by_norm(lk_device *device, float *x, int64_t count, const lk_exact_sum *squares,
                            double least);
void lk_host_combine(lk_device *device, float *to, float a, const float *x, float b, const float *y,
                     int64_t count);
void lk_host_compress(lk_device *device, lk_block_format format, void *blocks, const float *x,
                      int64_t count, uint64_t key, int64_t first);
void lk_host_expand(lk_device *device, lk_block_format format, float *to, const void *blocks,
                    int64_t count, bool add, float scale);

#endif
