/* One rank's place in a job, and what the ranks find out about each other's hosts. */
#ifndef LK_TRAIN_JOB_H
#define LK_TRAIN_JOB_H

#include "comm/collectives.h"
#include "train/workload.h"

typedef struct lk_host {
    char name[65];
    uint64_t affinity; /* a hash of the cores that the rank may run on */
} lk_host;

typedef struct lk_job {
    lk_comm *comm;
    lk_options *options; /* complete on rank 0; the others' are replaced by lk_job_share_options */
    /* Its progress callback must poll `comm`: that keeps the others from timing out while rank 0
     * works alone. */
    const lk_reporter *reporter;
    int cores;            /* that this process may use */
    int64_t memory_bytes; /* that this host offers */
    double started;       /* by lk_clock_seconds */
    lk_arena arena;       /* the caller frees it */
    lk_host *hosts;       /* [world], after lk_job_meet */
} lk_job;

static inline bool lk_job_leads(const lk_job *job) {
    return lk_comm_rank(job->comm) == 0;
}

/* Collective. Fills `hosts`, and gives all ranks rank 0's timeout. */
lk_status lk_job_meet(lk_job *job);

/* Collective. */
lk_status lk_job_share_options(lk_job *job);

bool lk_job_shares_host(const lk_job *job, int rank);

/* How many lower ranks are on the same host as `rank`. */
int lk_job_local_rank(const lk_job *job, int rank);

/* With this rank's threads and GPU. Local. */
lk_status lk_job_workload(lk_job *job, const lk_model_config *model, lk_workload *workload);

#endif
