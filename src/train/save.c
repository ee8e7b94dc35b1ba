#include "base/clock.h"
#include "base/json.h"
#include "train/run.h"
#include "train/snapshot.h"

static lk_status add_records(lk_run *run, lk_arena *arena, lk_save_options *save) {
    lk_lead *lead = run->lead;
    save->files = lead->files;
    save->file_count = lead->file_count + 2;
    lead->files[lead->file_count] = lead->recipe;
    LK_TRY(lk_run_state_format(arena, &run->state, &lead->files[lead->file_count + 1]));
    return lk_metrics_sync(&lead->metrics);
}

lk_status lk_run_save(lk_run *run) {
    const lk_options *options = run->options;
    if (run->saved_step == run->state.step) return lk_ok();
    if (!run->peak_before_save) run->peak_before_save = lk_peak_resident_bytes();
    double began = lk_clock_seconds();
    lk_arena arena = {0};
    lk_save_options save = {.step = run->state.step,
                            .all_ranks_write = options->ckpt_writers == LK_OPTION_WRITERS_ALL};
    lk_status status =
        lk_coll_agree(run->comm, run->lead ? add_records(run, &arena, &save) : lk_ok());
    if (!status.code)
        status = lk_dist_save(run->engine.dist, lk_checkpoint_path(options->save, save.step).text,
                              &save);
    lk_arena_free(&arena);
    if (status.code) return status;

    run->saved_step = save.step;
    run->saved_at = lk_clock_seconds();
    run->result->save_seconds = run->saved_at - began;
    lk_trace_span(run->engine.trace, LK_SPAN_SAVE, began, run->saved_at);
    if (run->lead && run->state.skipped_in_a_row == 0)
        status = lk_prune_checkpoints(options->save, options->keep_checkpoints);
    LK_TRY(lk_coll_agree(run->comm, status));
    LK_TRY(lk_take_snapshot(run->job, run->engine.trace));
    return lk_trace_flush(run->engine.trace);
}

typedef struct rank_peaks {
    int64_t before_save, overall;
} rank_peaks;

static lk_status write_summary(lk_run *run, const rank_peaks *peaks) {
    const lk_train_result *result = run->result;
    json_t *overall = json_array();
    json_t *before_save = json_array();
    for (int rank = 0; rank < lk_comm_world_size(run->comm); rank++) {
        json_array_append_new(overall, json_integer(peaks[rank].overall));
        json_array_append_new(before_save, json_integer(peaks[rank].before_save));
    }
    json_t *summary =
        json_pack("{sIsIsfsfsfsfsfsfsoso}", "first_step", (json_int_t)result->first_step, "step",
                  (json_int_t)result->step, "start_seconds", result->start_seconds, "load_seconds",
                  result->load_seconds, "save_seconds", result->save_seconds, "compute_seconds",
                  result->step_seconds - result->exposed_seconds, "hidden_seconds",
                  result->hidden_seconds, "exposed_seconds", result->exposed_seconds,
                  "peak_rss_bytes", overall, "peak_rss_before_save_bytes", before_save);
    lk_blob text;
    lk_status status = lk_json_to_blob(&run->job->arena, summary, "summary.json", &text);
    json_decref(summary);
    if (status.code) return status;
    return lk_write_file(lk_path_join(run->options->save, text.name).text, text.bytes, text.size);
}

/* On one host, waiting is for a slower rank rather than for a network. */
static void give_advice(lk_run *run) {
    lk_train_result *result = run->result;
    int world = lk_comm_world_size(run->comm);
    double steps = (double)(result->step - result->first_step);
    if (!run->lead || steps == 0 || lk_job_shares_host(run->job, world - 1)) return;
    result->advice = lk_advise(&run->engine.workload, world,
                               (result->step_seconds - result->exposed_seconds) / steps,
                               result->exposed_seconds / steps);
}

lk_status lk_run_finish(lk_run *run) {
    const lk_lead *lead = run->lead;
    LK_TRY(lk_run_save(run));
    if (run->state.step == run->state.steps)
        LK_TRY(lk_export_weights(run->engine.dist, lk_path_join(run->options->save, "model").text,
                                 lead ? lead->files : NULL, lead ? lead->file_count : 0));
    LK_TRY(lk_trace_flush(run->engine.trace));
    for (int purpose = 0; purpose < LK_PURPOSE_COUNT; purpose++)
        run->result->traffic[purpose] = lk_comm_traffic(run->comm, (lk_purpose)purpose);

    give_advice(run);

    rank_peaks *peaks =
        lk_arena_allocate(&run->job->arena, lk_comm_world_size(run->comm), sizeof *peaks);
    lk_status status = lk_coll_agree(run->comm, peaks ? lk_ok() : lk_out_of_memory());
    if (status.code || !peaks) return status;
    peaks[lk_comm_rank(run->comm)] = (rank_peaks){run->peak_before_save, lk_peak_resident_bytes()};
    lk_coll_all_gather(run->comm, LK_PURPOSE_CONTROL, peaks, sizeof *peaks);
    return lk_coll_agree(run->comm, lead ? write_summary(run, peaks) : lk_ok());
}
