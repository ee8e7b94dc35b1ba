/* Time for measurements and deadlines. */
#ifndef LK_BASE_CLOCK_H
#define LK_BASE_CLOCK_H

/* Seconds from an arbitrary start. It stands still while the machine is suspended. */
double lk_clock_seconds(void);

void lk_sleep(double seconds);

/* Times a loop that waits for others. A long gap between two readings means that this process was
 * stopped, as when a scheduler suspends the job, so it counts as no more than `longest_gap`. */
typedef struct lk_stopwatch {
    double longest_gap, read_at, seconds;
} lk_stopwatch;

lk_stopwatch lk_stopwatch_start(double longest_gap);
double lk_stopwatch_read(lk_stopwatch *stopwatch);

#endif
