/* The end of a job: its last checkpoint, the model if the run is done, and summary.json. */
#include "base/json.h"
#include "train/run.h"
#include "train/snapshot.h"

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
