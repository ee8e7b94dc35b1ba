/* Time for measurements and deadlines. */
#ifndef LK_BASE_CLOCK_H
#define LK_BASE_CLOCK_H

/* Seconds from an arbitrary start. It stands still while the machine is suspended. */
double lk_clock_seconds(void);

void lk_sleep(double seconds);

#endif
