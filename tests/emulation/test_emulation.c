/* Each of the emulation's checks passes a right program and catches the same one with a mistake. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faulty_programs.h"
#include "streams.h"
#include "support/support.h"

enum { WRONG_RESULT = 1 };

/* In a process of its own, since a fault ends it. Returns its exit status. */
static int outcome(const faulty_program *program, const char *schedule, bool mistaken) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("EMULATED_SCHEDULE", schedule, 1);
        if (mistaken && !freopen("stderr", "w", stderr)) abort();
        setbuf(stderr, NULL);
        set_up_faulty_programs();
        _exit(program->run(mistaken) ? 0 : WRONG_RESULT);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void check_program(const faulty_program *program, const char *schedule) {
    if (outcome(program, schedule, false) != 0)
        fail_msg("%s fails without its mistake (%s)", program->name, schedule);
    if (program->schedule && strcmp(program->schedule, schedule) != 0) return;
    int status = outcome(program, schedule, true);
    lk_arena arena = {0};
    lk_blob log = {.bytes = ""};
    assert_ok(lk_read_file(&arena, "stderr", INT32_MAX, &log));
    if (status != (program->complaint ? EMULATION_FAULT : WRONG_RESULT))
        fail_msg("%s ends with %d (%s): %s", program->name, status, schedule,
                 (const char *)log.bytes);
    if (program->complaint) assert_contains(log.bytes, program->complaint);
    lk_arena_free(&arena);
}

static void every_mistake_is_caught(void **state) {
    (void)state;
    for (const faulty_program *program = faulty_programs; program->name; program++) {
        check_program(program, "late");
        check_program(program, "early");
    }
}

static void allocations_and_waits_are_counted(void **state) {
    (void)state;
    cudaStream_t stream;
    void *memory;
    assert_int_equal(cudaSetDevice(0), cudaSuccess);
    assert_int_equal(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    assert_int_equal(cudaMalloc(&memory, 8), cudaSuccess);
    assert_int_equal(emulated_counts()->allocations, 2);

    cudaMemsetAsync(memory, 0, 8, stream);
    assert_int_equal(cudaStreamQuery(stream), cudaErrorNotReady);
    assert_int_equal(emulated_counts()->host_waits, 0);
    while (cudaStreamQuery(stream) == cudaErrorNotReady) {
    }
    cudaStreamSynchronize(stream); /* there is nothing left to wait for */
    assert_int_equal(emulated_counts()->host_waits, 1);
    cudaMemsetAsync(memory, 0, 8, stream);
    cudaFree(memory);
    assert_int_equal(emulated_counts()->host_waits, 2);
}

int main(void) {
    /* The first needs a process that has not used the runtime. */
    const struct CMUnitTest tests[] = {scratch_test(every_mistake_is_caught),
                                       cmocka_unit_test(allocations_and_waits_are_counted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
