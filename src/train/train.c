#include "train/train.h"

#include <math.h>
#include <unistd.h>

#include "train/run.h"

static lk_status run_to_the_end(lk_run *run) {
    LK_TRY(lk_coll_agree(run->comm, run->lead ? lk_run_prepare(run) : lk_ok()));
    LK_TRY(lk_job_share_options(run->job));
    lk_coll_broadcast(run->comm, LK_PURPOSE_CONTROL, 0, &run->outset, sizeof run->outset);
    LK_TRY(lk_comm_status(run->comm));
    run->state = run->outset.state;
    run->saved_step = run->outset.saved_step;
    run->result->first_step = run->result->step = run->state.step;
    run->result->steps = run->state.steps;
    run->result->was_finished = run->outset.finished;
    if (run->outset.finished) return lk_ok();

    LK_TRY(lk_run_start(run));
    LK_TRY(lk_run_steps(run));
    return lk_run_finish(run);
}

lk_status lk_train(lk_job *job, const lk_train_hooks *hooks, lk_train_result *result) {
    *result = (lk_train_result){.valid_loss = NAN};
    lk_lead lead = {.lock = -1};
    lk_run run = {.job = job,
                  .comm = job->comm,
                  .options = job->options,
                  .hooks = hooks,
                  .lead = lk_job_leads(job) ? &lead : NULL,
                  .result = result};
    lk_status status = run_to_the_end(&run);
    lk_trace_close(run.engine.trace);
    lk_engine_destroy(&run.engine);
    lk_metrics_close(&lead.metrics);
    lk_sources_close(&lead.sources);
    lk_options_free(&lead.stored);
    if (lead.lock >= 0) close(lead.lock);
    return status;
}
