/* A thread that aborts NCCL when the host cannot, and that sleeps otherwise.
 *
 * The driver queues only so many launches. If the GPU waits for a rank that is gone, the host ends
 * up blocked inside one, where no watchdog runs. And an abort may itself block on such a rank. */
#ifndef LK_COMM_CUDA_GUARD_H
#define LK_COMM_CUDA_GUARD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

typedef struct lk_guard {
    void (*abort)(void *context);
    void *context;
    pthread_t thread;
    pthread_mutex_t calls; /* held while the host is inside NCCL */
    _Atomic int64_t microseconds_left;
    atomic_bool tripped, stopping, ended;
    bool running;
} lk_guard;

lk_status lk_guard_start(lk_guard *guard, void (*abort)(void *context), void *context);

/* The guard trips in so many seconds, unless this is called again. With 0 it waits for ever. */
void lk_guard_arm(lk_guard *guard, double seconds);
void lk_guard_trip(lk_guard *guard);

/* Around every call that an abort must not meet. Once the guard has tripped, there is no entry. */
bool lk_guard_enter(lk_guard *guard);
void lk_guard_leave(lk_guard *guard);

/* Accepts a zeroed guard. Returns false if the abort is still going on after a few seconds; the
 * guard and its context must then stay for good. */
bool lk_guard_stop(lk_guard *guard);

#endif
