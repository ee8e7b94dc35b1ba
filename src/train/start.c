#include "base/clock.h"
#include "base/integers.h"
#include "train/forecast.h"
#include "train/job_record.h"
#include "train/run.h"

/* If the hosts were reordered, rank 0 would go on from an old checkpoint, or start over. */
static lk_status check_no_newer_checkpoint(const lk_run *run) {
    if (lk_job_shares_host(run->job, 0)) return lk_ok();
    int64_t own = lk_checkpoint_before(run->options->save, INT64_MAX);
    if (own <= run->outset.newest_saved) return lk_ok();
    return lk_fail(LK_BAD_INPUT,
                   "the host %s holds %s, which is newer than anything on rank 0's "
                   "host %s; list that host first",
                   run->job->hosts[lk_comm_rank(run->comm)].name,
                   lk_checkpoint_path(run->options->save, own).text, run->job->hosts[0].name);
}

static lk_status plan_work(lk_run *run, lk_workload *workload) {
    lk_job *job = run->job;
    LK_TRY(check_no_newer_checkpoint(run));
    LK_TRY(lk_job_workload(job, &run->outset.model, workload));
    return lk_check_memory(job, workload);
}

static void choose_splits(lk_run *run) {
    const lk_options *options = run->options;
    const lk_sources *sources = run->lead ? &run->lead->sources : &(lk_sources){0};
    run->train_split = (lk_split){.dataset = sources->data,
                                  .count = run->outset.train_samples,
                                  .shuffled = options->shuffle,
                                  .seed = (uint64_t)options->seed};
    int64_t most =
        options->eval_iters ? options->eval_iters * options->global_batch_size : INT64_MAX;
    run->valid_split =
        (lk_split){.dataset = sources->valid_data ? sources->valid_data : sources->data,
                   .first = sources->valid_data ? 0 : run->outset.train_samples,
                   .count = lk_min(most, run->outset.valid_samples)};
}

static lk_status open_folder(lk_run *run) {
    const char *folder = run->options->save;
    lk_lead *lead = run->lead;
    LK_TRY(lk_lock_run(folder, true, &lead->lock));
    if (lk_checkpoint_before(folder, INT64_MAX) != run->outset.newest_saved)
        return lk_fail(LK_BAD_INPUT, "another job has just saved in %s; start again", folder);
    LK_TRY(lk_tidy_checkpoints(folder, run->saved_step));
    LK_TRY(lk_write_file(lk_path_join(folder, "config.yaml").text, lead->recipe.bytes,
                         lead->recipe.size));
    LK_TRY(lk_write_job_record(run->job, &run->engine, &run->state));
    return lk_metrics_open(&lead->metrics, folder, lk_max(0, run->saved_step));
}

static lk_status get_weights(lk_run *run) {
    lk_lead *lead = run->lead;
    if (run->outset.from_checkpoint)
        return lk_checkpoint_restore(run->engine.dist, lead ? lead->checkpoint.folder.text : "",
                                     lead ? &lead->checkpoint.manifest : NULL);
    lk_tensor_reader reader = {0};
    lk_status status = lk_ok();
    if (lead && lead->sources.model)
        reader = lk_model_folder_weights(lead->sources.model);
    else if (lead)
        status = lk_model_initial_weights(&run->outset.model, (uint64_t)run->options->seed,
                                          &run->job->arena, &reader);
    LK_TRY(lk_coll_agree(run->comm, status));
    return lk_dist_broadcast_weights(run->engine.dist, reader);
}

lk_status lk_run_start(lk_run *run) {
    lk_comm *comm = run->comm;
    lk_engine *engine = &run->engine;
    const lk_options *options = run->options;
    lk_workload workload;
    LK_TRY(lk_coll_agree(comm, plan_work(run, &workload)));
    LK_TRY(lk_engine_create(engine, &workload, comm));
    LK_TRY(
        lk_coll_agree(comm, lk_feed_create(&run->job->arena, &engine->workload, comm, &run->feed)));
    choose_splits(run);

    LK_TRY(lk_coll_agree(comm, run->lead ? open_folder(run) : lk_ok()));
    if (options->ckpt_writers == LK_OPTION_WRITERS_ALL)
        LK_TRY(lk_explain(lk_check_shared_folder(comm, options->save), "--ckpt-writers all"));
    LK_TRY(lk_trace_open(comm, &engine->workload.dist.table, options->trace ? options->save : NULL,
                         &engine->trace));
    if (run->lead) lk_run_announce(run);

    double began = lk_clock_seconds();
    LK_TRY(get_weights(run));
    run->saved_at = lk_clock_seconds();
    run->result->load_seconds += run->saved_at - began;
    run->result->start_seconds = run->saved_at - run->job->started;
    return lk_ok();
}
