#include "device/cpu/pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"

static const double poll_seconds = 1e-3;

/* A thread without work spins, since waking takes longer than many operations. It soon offers its
 * core to others, since threads may outnumber cores, and at last sleeps. */
static const double spin_seconds = 5e-6, yield_seconds = 300e-6;

typedef struct member {
    lk_pool *pool;
    int number;
    pthread_t thread;
} member;

struct lk_pool {
    /* The job. It cannot change while a task is unfinished, so whoever claims one may read it. */
    lk_task *task;
    void *job;
    int64_t count;
    _Atomic int64_t unclaimed, unfinished;
    atomic_int sleepers;
    atomic_bool caller_sleeps, stopping;

    pthread_mutex_t lock;
    pthread_cond_t work_posted, work_done;
    const lk_device *device;
    double last_poll;
    int running; /* threads, with the caller's */
    member members[];
};

void lk_pool_poll(lk_pool *pool, int worker) {
    if (worker != 0 || !pool->device->poll) return;
    if (lk_clock_seconds() - pool->last_poll < poll_seconds) return;
    pool->device->poll(pool->device->poll_context);
    pool->last_poll = lk_clock_seconds();
}

static void wake(lk_pool *pool, pthread_cond_t *condition) {
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock); /* whoever was about to wait now does */
    pthread_cond_broadcast(condition);
}

static void take_tasks(lk_pool *pool, int worker) {
    int64_t unclaimed = pool->unclaimed;
    while (unclaimed > 0) {
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &unclaimed, unclaimed - 1)) continue;
        pool->task(pool->job, pool->count - unclaimed, worker);
        if (--pool->unfinished == 0 && pool->caller_sleeps) wake(pool, &pool->work_done);
        lk_pool_poll(pool, worker);
        unclaimed = pool->unclaimed;
    }
}

static bool has_work(lk_pool *pool) {
    return pool->unclaimed > 0 || pool->stopping;
}

static bool is_done(lk_pool *pool) {
    return pool->unfinished == 0;
}

/* Returns false if it is time to sleep. */
static bool spin_until(bool (*ready)(lk_pool *), lk_pool *pool) {
    if (ready(pool)) return true;
    double start = lk_clock_seconds();
    while (!ready(pool)) {
        double waited = lk_clock_seconds() - start;
        if (waited > yield_seconds) return false;
        if (waited > spin_seconds) sched_yield();
    }
    return true;
}

static void *serve(void *argument) {
    member *self = argument;
    lk_pool *pool = self->pool;
    while (!pool->stopping) {
        take_tasks(pool, self->number);
        if (spin_until(has_work, pool)) continue;
        pthread_mutex_lock(&pool->lock);
        pool->sleepers++;
        if (!has_work(pool)) pthread_cond_wait(&pool->work_posted, &pool->lock);
        pool->sleepers--;
        pthread_mutex_unlock(&pool->lock);
    }
    return NULL;
}

/* Sleeps until the job is done or a poll is due. */
static void doze(lk_pool *pool) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long nanoseconds = until.tv_nsec + (long)(poll_seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_mutex_lock(&pool->lock);
    pool->caller_sleeps = true;
    if (!is_done(pool)) pthread_cond_timedwait(&pool->work_done, &pool->lock, &until);
    pool->caller_sleeps = false;
    pthread_mutex_unlock(&pool->lock);
}

void lk_pool_run(lk_pool *pool, int64_t count, lk_task *task, void *job) {
    if (count <= 1 || pool->running == 1) {
        for (int64_t i = 0; i < count; i++) {
            task(job, i, 0);
            if (count > 1) lk_pool_poll(pool, 0);
        }
        return;
    }
    pool->task = task;
    pool->job = job;
    pool->count = count;
    pool->unfinished = count;
    pool->unclaimed = count;
    if (pool->sleepers) wake(pool, &pool->work_posted);
    take_tasks(pool, 0);
    if (spin_until(is_done, pool)) return;
    while (!is_done(pool)) {
        doze(pool);
        lk_pool_poll(pool, 0);
    }
}

/* The new threads block all signals, which stay the business of the caller's own threads. */
static int start_threads(lk_pool *pool, int threads) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = 0;
    while (!error && pool->running < threads) {
        member *next = &pool->members[pool->running];
        *next = (member){.pool = pool, .number = pool->running};
        error = pthread_create(&next->thread, NULL, serve, next);
        if (!error) pool->running++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

lk_status lk_pool_create(int threads, const lk_device *device, lk_pool **created) {
    lk_pool *pool = calloc(1, sizeof *pool + (size_t)threads * sizeof(member));
    if (!pool) return lk_out_of_memory();
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_posted, NULL);
    pthread_cond_init(&pool->work_done, NULL);
    pool->device = device;
    pool->running = 1;
    int error = start_threads(pool, threads);
    if (error) {
        lk_pool_destroy(pool);
        errno = error;
        return lk_fail_errno(LK_NO_MEMORY, "cannot start %d threads; ask for fewer", threads);
    }
    *created = pool;
    return lk_ok();
}

void lk_pool_destroy(lk_pool *pool) {
    if (!pool) return;
    pool->stopping = true;
    wake(pool, &pool->work_posted);
    for (int i = 1; i < pool->running; i++)
        pthread_join(pool->members[i].thread, NULL);
    pthread_cond_destroy(&pool->work_done);
    pthread_cond_destroy(&pool->work_posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
