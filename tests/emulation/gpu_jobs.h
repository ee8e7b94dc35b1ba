/* Jobs of the program on the emulated GPU. */
#ifndef LK_TESTS_EMULATION_GPU_JOBS_H
#define LK_TESTS_EMULATION_GPU_JOBS_H

#include "program/runs.h"

enum { STEPS = 3 };
#define ON_CPU TRAIN
#define ON_GPU "emulated/lockstep train tiny.yaml --device cuda "
#define EARLY "EMULATED_SCHEDULE=early "

/* Writes a still smaller tiny.yaml, and tuning.yaml, which leaves the model to --init-from. Makes
 * `emulated` a link to the folder of the emulated program. */
int set_up_gpu_jobs(void **state);
#define gpu_test(test) cmocka_unit_test_setup_teardown(test, set_up_gpu_jobs, tear_down_jobs)

/* Every step's loss and gradient norm agree, to this share of their size. */
void assert_close_run(const char *run, const char *expected, double tolerance);

#endif
