/* The training loop. It is the same for one rank and for many, at every stage. */
#include "base/clock.h"
#include "train/measure.h"
#include "train/snapshot.h"

/* Raised by any rank, and seen by all in the same step's summary. */
enum { STOP = 1, SAVE = 2, FLUSH_TRACE = 4, TROUBLE = 8 };

enum { SECONDS_BETWEEN_SAVES = 300 };

static bool is_multiple(int64_t step, int64_t interval) {
    return interval > 0 && step % interval == 0;
}

static void read_batch(lk_run *run) {
    if (!run->lead || run->lead->trouble.code) return;
    run->lead->trouble = lk_feed_read(&run->feed, &run->train_split, run->state.position,
                                      run->options->global_batch_size);
}

static uint64_t own_flags(const lk_run *run) {
    bool save_is_due = run->lead && run->options->save_interval == 0 &&
                       lk_clock_seconds() - run->saved_at > SECONDS_BETWEEN_SAVES;
    return (run->hooks->should_stop(run->hooks->context) ? STOP : 0) | (save_is_due ? SAVE : 0) |
           (lk_trace_is_filling_up(run->engine.trace) ? FLUSH_TRACE : 0) |
           (run->lead && run->lead->trouble.code ? TROUBLE : 0);
}

static bool ends_here(const lk_run *run, uint64_t flags) {
    return run->state.step == run->state.steps || flags & (STOP | TROUBLE) ||
           is_multiple(run->state.step, run->options->exit_interval);
}

static lk_status train_step(lk_run *run, double lr, lk_step_summary *summary) {
    lk_engine *engine = &run->engine;
    /* Gradient buckets leave from inside backward, and go on travelling after it has returned. */
    lk_status status = lk_engine_forward_backward(engine, &run->feed);
    if (status.code) return status;
    run->state.position += run->options->global_batch_size;
    if (run->state.step < run->state.steps) read_batch(run);

    double began = lk_clock_seconds();
    lk_dist_raise_flags(engine->dist, own_flags(run));
    status = lk_dist_finish_gradient_sync(engine->dist, summary);
    if (status.code) return status;
    /* The links are idle now. After the update, the next tokens would queue behind the weights. */
    if (!ends_here(run, summary->flags)) lk_hand_out_next_batch(run);
    double synced = lk_clock_seconds();
    lk_trace_span(engine->trace, LK_SPAN_GRADIENT_SYNC, began, synced);

    /* The new weights go on travelling into the next forward. */
    status = lk_dist_step(engine->dist, lr);
    lk_trace_span(engine->trace, LK_SPAN_UPDATE, synced, lk_clock_seconds());
    return status;
}

static lk_status validate(lk_run *run, lk_step_metrics *row) {
    bool due = row->step == run->state.steps || is_multiple(row->step, run->options->eval_interval);
    if (!due || run->valid_split.count == 0) return lk_ok();
    lk_evaluation evaluation = {0};
    lk_status status = lk_engine_evaluate(&run->engine, &run->valid_split, NULL, &evaluation);
    row->validated = true;
    row->valid_loss = evaluation.loss;
    return status;
}

static lk_status save_if_due(lk_run *run, const lk_step_summary *summary) {
    int64_t step = run->state.step;
    lk_status status = lk_ok();
    /* Weights that have just given a NaN should not displace a good checkpoint. */
    if (summary->finite &&
        (summary->flags & SAVE || is_multiple(step, run->options->save_interval)))
        status = lk_run_save(run);
    else if (lk_snapshot_is_due(step - run->result->first_step))
        status = lk_take_snapshot(run->job, run->engine.trace);
    if (!status.code && summary->flags & FLUSH_TRACE) status = lk_trace_flush(run->engine.trace);
    return status;
}

static lk_status share_trouble(lk_run *run) {
    return lk_coll_agree(run->comm, run->lead ? run->lead->trouble : lk_ok());
}

lk_status lk_run_steps(lk_run *run) {
    if (run->state.step == run->state.steps) return lk_ok();
    read_batch(run);
    lk_status status = share_trouble(run);
    if (!status.code) lk_hand_out_next_batch(run);

    while (!status.code) {
        run->state.step++;
        lk_measured_step step = lk_begin_measuring(run);
        lk_step_summary summary = {0};
        status = train_step(run, step.row.lr, &summary);
        lk_end_measuring(run, &summary, &step);
        if (!status.code) status = validate(run, &step.row);
        if (!status.code) status = lk_record_step(run, &step.row);
        if (status.code) break;
        if (summary.flags & TROUBLE) { /* the steps so far are good, so they are kept if possible */
            status = lk_run_save(run);
            return status.code ? status : share_trouble(run);
        }
        if (ends_here(run, summary.flags)) break;
        status = save_if_due(run, &summary);
    }
    return status;
}
