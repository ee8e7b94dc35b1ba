#include "comm/cuda/guard.h"

#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"

static const double tick_seconds = 0.02;
static const double grace_seconds = 2;

/* An old NCCL launches its kernels from the caller's thread, which may be the one that is stuck. */
static void wait_for_host_to_leave(lk_guard *guard) {
    double deadline = lk_clock_seconds() + grace_seconds / 2;
    while (pthread_mutex_trylock(&guard->calls) != 0) {
        if (lk_clock_seconds() > deadline) return;
        lk_sleep(tick_seconds);
    }
    pthread_mutex_unlock(&guard->calls);
}

static void *keep_watch(void *argument) {
    lk_guard *guard = argument;
    while (!guard->stopping && !guard->tripped) {
        lk_stopwatch slept = lk_stopwatch_start(10 * tick_seconds);
        lk_sleep(tick_seconds);
        atomic_fetch_sub(&guard->microseconds_left, (int64_t)(lk_stopwatch_read(&slept) * 1e6));
        if (atomic_load(&guard->microseconds_left) < 0) lk_guard_trip(guard);
    }
    if (guard->tripped) {
        wait_for_host_to_leave(guard);
        guard->abort(guard->context);
    }
    guard->ended = true;
    return NULL;
}

lk_status lk_guard_start(lk_guard *guard, void (*abort)(void *context), void *context) {
    *guard = (lk_guard){.abort = abort, .context = context, .calls = PTHREAD_MUTEX_INITIALIZER};
    lk_guard_arm(guard, 0);
    sigset_t all;
    sigset_t before;
    sigfillset(&all); /* signals are for the main thread */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&guard->thread, NULL, keep_watch, guard);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    guard->running = error == 0;
    return error ? lk_fail(LK_NO_MEMORY, "cannot start a thread: %s", strerror(error)) : lk_ok();
}

void lk_guard_arm(lk_guard *guard, double seconds) {
    const double for_ever = 1e12;
    guard->microseconds_left = (int64_t)(1e6 * (seconds > 0 ? fmin(seconds, for_ever) : for_ever));
}

void lk_guard_trip(lk_guard *guard) {
    guard->tripped = true;
}

bool lk_guard_enter(lk_guard *guard) {
    pthread_mutex_lock(&guard->calls);
    if (!guard->tripped) return true;
    lk_guard_leave(guard);
    return false;
}

void lk_guard_leave(lk_guard *guard) {
    pthread_mutex_unlock(&guard->calls);
}

bool lk_guard_stop(lk_guard *guard) {
    if (!guard->running) return true;
    guard->stopping = true;
    for (double deadline = lk_clock_seconds() + grace_seconds; !guard->ended; lk_sleep(1e-3)) {
        if (guard->tripped && lk_clock_seconds() > deadline) {
            pthread_detach(guard->thread);
            return false;
        }
    }
    pthread_join(guard->thread, NULL);
    return true;
}
