#include "device/cpu/shares.h"

#include <math.h>
#include <stdatomic.h>

#include "base/clock.h"

/* The size of an average share. A claim adds its size above the bits that count the claims. */
enum { AVERAGE = 1 << 20, CLAIM_BITS = 20 };

/* A job this long moves a lead half of the way. */
static const double memory_seconds = 0.01;

/* Below this lead the shares stay equal: a cut that moves takes rows out of a core's cache. */
static const double least_lead = 0.06;

typedef struct shared_job {
    lk_share_task *task;
    void *job;
    lk_pace *paces;
    int threads;
    bool uneven;
    int64_t count;
    double began;
    _Atomic int64_t claimed;
} shared_job;

static int64_t item_at(const shared_job *shared, int64_t position) {
    double part = fmin((double)position / AVERAGE / shared->threads, 1);
    return (int64_t)((double)shared->count * part + 0.5);
}

/* A thread takes a second share if another is slow to wake, so the last claim takes all the rest.
 */
static void run_share(void *context, int64_t task, int worker) {
    (void)task;
    shared_job *shared = context;
    lk_pace *pace = &shared->paces[worker];
    pace->share = shared->uneven ? 1 + pace->lead : 1;
    int64_t size = (int64_t)(pace->share * AVERAGE);
    int64_t before = atomic_fetch_add(&shared->claimed, (size << CLAIM_BITS) + 1);
    int64_t position = before >> CLAIM_BITS, claims = before - (position << CLAIM_BITS) + 1;
    int64_t first = item_at(shared, position);
    int64_t end = claims == shared->threads ? shared->count : item_at(shared, position + size);
    if (first < end) shared->task(shared->job, first, end, worker);
    pace->seconds = lk_clock_seconds() - shared->began;
}

void lk_run_shares(lk_pool *pool, lk_pace *paces, int threads, int64_t count, lk_share_task *task,
                   void *job) {
    bool uneven = false;
    for (int i = 0; i < threads; i++) {
        paces[i].seconds = 0;
        uneven |= fabs(paces[i].lead) > least_lead;
    }
    shared_job shared = {task, job, paces, threads, uneven, count, lk_clock_seconds(), 0};
    lk_pool_run(pool, threads, run_share, &shared);
    lk_learn_paces(paces, threads);
}

/* Bounded, because a thread that was interrupted once is not that slow. */
static double speed_of(const lk_pace *pace, double mean_seconds) {
    return fmax(0.4, fmin(pace->share * mean_seconds / pace->seconds, 1.6));
}

void lk_learn_paces(lk_pace *paces, int threads) {
    double mean_seconds = 0, mean_speed = 0;
    for (int i = 0; i < threads; i++) {
        if (paces[i].seconds <= 0) return;
        mean_seconds += paces[i].seconds / threads;
    }
    for (int i = 0; i < threads; i++)
        mean_speed += speed_of(&paces[i], mean_seconds) / threads;
    double weight = fmin(mean_seconds / (mean_seconds + memory_seconds), 0.5);
    for (lk_pace *pace = paces; pace < paces + threads; pace++)
        pace->lead += weight * (speed_of(pace, mean_seconds) / mean_speed - 1 - pace->lead);
}
