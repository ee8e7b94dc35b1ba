#include "train/job.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/random.h"

static uint64_t affinity_hash(void) {
    cpu_set_t cores;
    uint64_t hash = 0;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) return hash;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores)) hash = lk_random_bits(hash, (uint64_t)core);
    return hash;
}

lk_status lk_job_meet(lk_job *job) {
    job->hosts = lk_arena_allocate(&job->arena, lk_comm_world_size(job->comm), sizeof(lk_host));
    lk_status status = lk_coll_agree(job->comm, job->hosts ? lk_ok() : lk_out_of_memory());
    if (status.code || !job->hosts) return status;
    lk_host *own = &job->hosts[lk_comm_rank(job->comm)];
    gethostname(own->name, sizeof own->name - 1);
    own->affinity = affinity_hash();
    lk_coll_all_gather(job->comm, LK_PURPOSE_CONTROL, job->hosts, sizeof(lk_host));
    lk_coll_broadcast(job->comm, LK_PURPOSE_CONTROL, 0, &job->options->timeout, sizeof(double));
    lk_comm_set_timeout(job->comm, job->options->timeout);
    return lk_comm_status(job->comm);
}

lk_status lk_job_share_options(lk_job *job) {
    lk_options *options = job->options;
    const char *text = "";
    lk_status status = lk_ok();
    if (lk_job_leads(job)) status = lk_options_to_yaml(options, false, &job->arena, &text);
    LK_TRY(lk_coll_agree(job->comm, status));
    LK_TRY(lk_coll_share_text(job->comm, &job->arena, &text));
    if (!lk_job_leads(job)) {
        lk_command command = options->command;
        lk_options_free(options);
        status = lk_options_from_yaml(command, "rank 0's options", text, options);
    }
    LK_TRY(lk_coll_agree(job->comm, status));
    lk_comm_set_message_limit(job->comm, (int64_t)(options->max_message_mb * (1 << 20)));
    return lk_ok();
}

bool lk_job_shares_host(const lk_job *job, int rank) {
    return strcmp(job->hosts[rank].name, job->hosts[lk_comm_rank(job->comm)].name) == 0;
}

int lk_job_local_rank(const lk_job *job, int rank) {
    int lower = 0;
    for (int other = 0; other < rank; other++)
        lower += strcmp(job->hosts[other].name, job->hosts[rank].name) == 0;
    return lower;
}

static int own_threads(const lk_job *job) {
    if (job->options->threads) return (int)job->options->threads;
    /* Ranks that the launcher has bound to cores of their own do not share them. */
    int sharers = 0;
    for (int rank = 0; rank < lk_comm_world_size(job->comm); rank++)
        sharers += lk_job_shares_host(job, rank) &&
                   job->hosts[rank].affinity == job->hosts[lk_comm_rank(job->comm)].affinity;
    return (int)lk_max(1, job->cores / lk_max(1, sharers));
}

lk_status lk_job_workload(lk_job *job, const lk_model_config *model, lk_workload *workload) {
    LK_TRY(lk_workload_create(&job->arena, job->options, model, lk_comm_world_size(job->comm),
                              own_threads(job), workload));
    workload->device.local_rank = lk_job_local_rank(job, lk_comm_rank(job->comm));
    return lk_ok();
}
