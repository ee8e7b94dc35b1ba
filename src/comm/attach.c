/* Joins a device to the queue, so that each keeps the other moving. */
#include "comm/queue.h"

static void poll_transfers(void *comm) {
    lk_comm_poll(comm);
}

lk_status lk_comm_attach_device(lk_comm *comm, lk_device *device, lk_backend backend) {
    (void)backend;
    comm->device = device;
    device->poll = poll_transfers;
    device->poll_context = comm;
    return lk_ok();
}

void lk_comm_detach_device(lk_comm *comm) {
    if (!comm->device) return;
    lk_comm_wait_all(comm);
    comm->device->poll = NULL;
    comm->device = NULL;
}
