#include "base/clock.h"

#include <math.h>
#include <time.h>

double lk_clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void lk_sleep(double seconds) {
    time_t whole = (time_t)seconds;
    struct timespec pause = {whole, (long)((seconds - (double)whole) * 1e9)};
    nanosleep(&pause, NULL);
}

lk_stopwatch lk_stopwatch_start(double longest_gap) {
    return (lk_stopwatch){.longest_gap = longest_gap, .read_at = lk_clock_seconds()};
}

double lk_stopwatch_read(lk_stopwatch *stopwatch) {
    double now = lk_clock_seconds();
    stopwatch->seconds += fmin(now - stopwatch->read_at, stopwatch->longest_gap);
    stopwatch->read_at = now;
    return stopwatch->seconds;
}
