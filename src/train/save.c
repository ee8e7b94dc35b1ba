#include "base/clock.h"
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
