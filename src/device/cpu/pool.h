/* Threads that share out numbered tasks. The calling thread is worker 0 and takes tasks too, so a
 * job never waits for a thread that the system has not woken. One thread calls at a time. */
#ifndef LK_DEVICE_CPU_POOL_H
#define LK_DEVICE_CPU_POOL_H

#include "device/device.h"

typedef struct lk_pool lk_pool;

/* `worker` is below the number of threads, and no two running tasks share it. */
typedef void lk_task(void *job, int64_t task, int worker);

/* Starts threads - 1 threads. The device is read for its poll hook alone. */
lk_status lk_pool_create(int threads, const lk_device *device, lk_pool **created);
void lk_pool_destroy(lk_pool *pool); /* accepts NULL */

/* Starts tasks 0 to count - 1 in that order, and returns when all have ended. */
void lk_pool_run(lk_pool *pool, int64_t count, lk_task *task, void *job);

/* Calls the poll hook if it is due and this is worker 0. Long tasks call this now and then. */
void lk_pool_poll(lk_pool *pool, int worker);

#endif
