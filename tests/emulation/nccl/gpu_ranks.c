#include "gpu_ranks.h"

#include "lockstep/mpi.h"

int start_mpi(void **state) {
    (void)state;
    return MPI_Init(NULL, NULL);
}

int stop_mpi(void **state) {
    (void)state;
    return MPI_Finalize();
}

gpu_rank join_ranks(void) {
    gpu_rank self = {0};
    assert_ok(lk_comm_from_mpi(MPI_COMM_WORLD, &self.comm));
    self.rank = lk_comm_rank(self.comm);
    self.world = lk_comm_world_size(self.comm);
    lk_device_config config = {.kind = LK_DEVICE_CUDA, .threads = 1, .local_rank = self.rank};
    assert_ok(lk_device_create(&config, &self.device));
    return self;
}

void leave_ranks(gpu_rank *self) {
    lk_comm_detach_device(self->comm);
    lk_device_destroy(self->device);
    lk_comm_destroy(self->comm);
}

void *on_gpu(const gpu_rank *self, int64_t bytes) {
    void *memory = self->device->ops->allocate(self->device, bytes);
    assert_non_null(memory);
    return memory;
}
