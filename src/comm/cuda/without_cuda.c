#include "comm/carriers.h"

lk_status lk_staging_create(lk_device *device, lk_transport *transport, lk_staging **staging) {
    (void)device;
    (void)transport;
    *staging = NULL;
    return lk_fail(LK_BAD_INPUT, "this program was built without CUDA; use --device cpu");
}
