/* Trains a two-layer perceptron with the distributed layer alone. It prints the same numbers, to
 * the last bit, on any number of ranks:
 *
 *     mpiexec -n 3 build/examples/regression [CHECKPOINT_FOLDER]
 */
#include <lockstep/checkpoint.h>
#include <lockstep/mpi.h>
#include <stdio.h>

enum { INPUTS = 8, HIDDEN = 64, MICRO_BATCHES = 12, STEPS = 300 };
enum { FIRST, SECOND }; /* the tensors, in the order of the forward pass */

static void check(lk_status status) {
    if (status.code == LK_OK) return;
    fprintf(stderr, "%s\n", status.message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* In [-1, 1), and a function of the index alone: nothing may depend on the rank. */
static float noise(uint64_t index) {
    index = (index + 1) * 0x9e3779b97f4a7c15ULL;
    return (float)((index ^ index >> 29) * 0xbf58476d1ce4e5b9ULL >> 40) / (1 << 23) - 1;
}

static lk_status initial_weights(void *context, int tensor, int64_t first, int64_t count,
                                 float *values) {
    (void)context;
    for (int64_t i = 0; i < count; i++)
        values[i] = 0.2F * noise((uint64_t)(first + i) * 2 + (uint64_t)tensor);
    return (lk_status){.code = LK_OK};
}

/* Forward and backward for one sample of y = x0 * x1 + x2. Returns the squared error. */
static float learn_from(lk_dist *dist, int64_t sample) {
    float x[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        x[i] = noise((uint64_t)((sample + 1000) * INPUTS + i));
    const float *weights = NULL;
    float *gradient = NULL;

    float hidden[HIDDEN] = {0};
    check(lk_dist_acquire_weights(dist, FIRST, &weights)); /* [HIDDEN, INPUTS] */
    for (int k = 0; k < HIDDEN * INPUTS; k++)
        hidden[k / INPUTS] += weights[k] * x[k % INPUTS];
    check(lk_dist_release_weights(dist, FIRST));

    float error = -(x[0] * x[1] + x[2]);
    check(lk_dist_acquire_weights(dist, SECOND, &weights)); /* [HIDDEN] */
    for (int h = 0; h < HIDDEN; h++)
        error += hidden[h] > 0 ? weights[h] * hidden[h] : 0;

    float dhidden[HIDDEN];
    check(lk_dist_acquire_gradient(dist, SECOND, &gradient));
    for (int h = 0; h < HIDDEN; h++) {
        gradient[h] = hidden[h] > 0 ? 2 * error * hidden[h] : 0;
        dhidden[h] = hidden[h] > 0 ? 2 * error * weights[h] : 0;
    }
    check(lk_dist_mark_gradient_ready(dist, SECOND)); /* it leaves while the next is computed */
    check(lk_dist_release_weights(dist, SECOND));

    check(lk_dist_acquire_gradient(dist, FIRST, &gradient));
    for (int k = 0; k < HIDDEN * INPUTS; k++)
        gradient[k] = dhidden[k / INPUTS] * x[k % INPUTS];
    check(lk_dist_mark_gradient_ready(dist, FIRST));
    return error * error;
}

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    lk_comm *comm = NULL;
    check(lk_comm_from_mpi(MPI_COMM_WORLD, &comm));

    const lk_tensor_spec tensors[] = {{.name = "first", .dimensions = 2, .shape = {HIDDEN, INPUTS}},
                                      {.name = "second", .dimensions = 1, .shape = {HIDDEN}}};
    lk_dist_config config = lk_dist_defaults();
    config.table = (lk_tensor_table){.tensors = tensors, .tensor_count = 2};
    config.groups = &(lk_param_group){.lr = 0.02};
    config.group_count = 1;
    config.sharding.stage = 3;
    lk_dist *dist = NULL;
    check(lk_dist_create(comm, &config, &dist));
    check(lk_dist_broadcast_weights(dist, (lk_tensor_reader){.read = initial_weights}));

    for (int64_t step = 1; step <= STEPS; step++) {
        lk_step_summary summary;
        check(lk_dist_begin_step(dist, MICRO_BATCHES));
        for (int64_t index = 0; lk_dist_next_micro_batch(dist, &index);)
            check(lk_dist_end_micro_batch(dist, learn_from(dist, step * MICRO_BATCHES + index)));
        check(lk_dist_finish_gradient_sync(dist, &summary));
        check(lk_dist_step(dist, 1 - (double)step / STEPS));
        if (lk_comm_rank(comm) == 0 && (step == 1 || step % 100 == 0))
            printf("step %d loss %.17g\n", (int)step, summary.loss);
    }
    if (count > 1) check(lk_dist_save(dist, arguments[1], &(lk_save_options){.step = STEPS}));

    lk_dist_destroy(dist);
    lk_comm_destroy(comm);
    return MPI_Finalize();
}
