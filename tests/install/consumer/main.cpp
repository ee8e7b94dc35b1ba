// Calls, from C++, into each header that declares a function, and takes one step of SGD.
#include <cstdio>
#include <lockstep/checkpoint.h>
#include <lockstep/mpi.h>

// The library has a function of this name too, and must neither clash with it nor call it.
extern "C" double lk_clock_seconds();
extern "C" double lk_clock_seconds() {
    throw "the library called the program's function";
}

static bool failed(const lk_status &status) {
    if (status.code != LK_OK) std::fprintf(stderr, "%s\n", status.message);
    return status.code != LK_OK;
}

static lk_status start_at_one(void *, int, int64_t, int64_t, float *values) {
    *values = 1;
    return lk_status{};
}

static bool descends(lk_dist *dist) {
    lk_step_summary summary{};
    int64_t index = 0;
    float *gradient = nullptr;
    const float *weight = nullptr;
    if (failed(lk_dist_broadcast_weights(dist, lk_tensor_reader{nullptr, start_at_one})) ||
        failed(lk_dist_begin_step(dist, 1)) || !lk_dist_next_micro_batch(dist, &index) ||
        failed(lk_dist_acquire_gradient(dist, 0, &gradient)))
        return false;
    *gradient = 2;
    return !failed(lk_dist_mark_gradient_ready(dist, 0)) &&
           !failed(lk_dist_end_micro_batch(dist, 0)) &&
           !failed(lk_dist_finish_gradient_sync(dist, &summary)) &&
           !failed(lk_dist_step(dist, 1)) && !failed(lk_dist_acquire_weights(dist, 0, &weight)) &&
           *weight == 0.5F && !failed(lk_dist_release_weights(dist, 0));
}

int main() {
    MPI_Init(nullptr, nullptr);
    lk_tensor_spec scalar{};
    scalar.name = "scalar";
    lk_param_group group{};
    group.lr = 0.25;
    lk_dist_config config = lk_dist_defaults();
    config.table.tensors = &scalar;
    config.table.tensor_count = 1;
    config.groups = &group;
    config.group_count = 1;
    config.optimizer.kind = LK_SGD;

    lk_comm *comm = nullptr;
    lk_dist *dist = nullptr;
    lk_save_options options{};
    bool works = lk_tensor_elements(&scalar) == 1 &&
                 !failed(lk_comm_from_mpi(MPI_COMM_WORLD, &comm)) &&
                 !failed(lk_dist_create(comm, &config, &dist)) && descends(dist) &&
                 !failed(lk_dist_save(dist, "checkpoint", &options));
    lk_dist_destroy(dist);
    lk_comm_destroy(comm);
    MPI_Finalize();
    return works ? 0 : 1;
}
