/* The training loop. It is the same for one rank and for many, at every stage. */
#include <inttypes.h>

#include "base/clock.h"
#include "train/recipe.h"
#include "train/run.h"
#include "train/snapshot.h"

/* Raised by any rank, and seen by all in the same step's summary. */
enum { STOP = 1, SAVE = 2, FLUSH_TRACE = 4, TROUBLE = 8 };

enum { MOST_SKIPS_IN_A_ROW = 5, SECONDS_BETWEEN_SAVES = 300 };

static bool is_multiple(int64_t step, int64_t interval) {
    return interval > 0 && step % interval == 0;
}

static void read_batch(lk_run *run) {
    if (!run->lead || run->lead->trouble.code) return;
    run->lead->trouble = lk_feed_read(&run->feed, &run->train_split, run->state.position,
                                      run->options->global_batch_size);
}

static void hand_out_batch(lk_run *run, int64_t step) {
    int64_t before = lk_comm_traffic(run->comm, LK_PURPOSE_TOKENS).bytes_sent;
    lk_comm_set_step(run->comm, step);
    lk_feed_hand_out(&run->feed, LK_PURPOSE_TOKENS);
    lk_comm_set_step(run->comm, run->state.step);
    run->next_token_bytes = lk_comm_traffic(run->comm, LK_PURPOSE_TOKENS).bytes_sent - before;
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
    if (!ends_here(run, summary->flags)) hand_out_batch(run, run->state.step + 1);
    double synced = lk_clock_seconds();
    lk_trace_span(engine->trace, LK_SPAN_GRADIENT_SYNC, began, synced);

    /* The new weights go on travelling into the next forward. */
    status = lk_dist_step(engine->dist, lr);
    lk_trace_span(engine->trace, LK_SPAN_UPDATE, synced, lk_clock_seconds());
    return status;
}

static lk_status measured_step(lk_run *run, lk_step_metrics *row, uint64_t *flags) {
    int64_t step = ++run->state.step;
    lk_comm_set_step(run->comm, step);
    lk_trace_step(run->engine.trace, step);
    *row = (lk_step_metrics){.step = step,
                             .lr = lk_learning_rate(run->options, step),
                             .tokens = lk_feed_counts(&run->feed).batch,
                             .bytes_sent = run->next_token_bytes};
    run->next_token_bytes = 0;
    lk_traffic before = lk_comm_traffic(run->comm, LK_PURPOSE_COUNT);
    double began = lk_clock_seconds();
    lk_step_summary summary = {0};
    lk_status status = train_step(run, row->lr, &summary);
    lk_traffic after = lk_comm_traffic(run->comm, LK_PURPOSE_COUNT);
    row->step_seconds = lk_clock_seconds() - began;
    row->wait_seconds = after.exposed_seconds - before.exposed_seconds;
    row->bytes_sent += after.bytes_sent - before.bytes_sent - run->next_token_bytes;
    row->loss = summary.loss;
    row->grad_norm = summary.gradient_norm;
    row->skipped = !summary.finite;
    *flags = summary.flags;
    run->result->hidden_seconds += after.hidden_seconds - before.hidden_seconds;
    return status;
}

static lk_status validate(lk_run *run, lk_step_metrics *row) {
    bool due = row->step == run->state.steps || is_multiple(row->step, run->options->eval_interval);
    if (!due || run->valid_split.count == 0) return lk_ok();
    lk_evaluation evaluation;
    lk_status status = lk_engine_evaluate(&run->engine, &run->valid_split, NULL, &evaluation);
    row->validated = true;
    run->result->valid_loss = row->valid_loss = evaluation.loss;
    return status;
}

static void record(lk_run *run, const lk_step_metrics *row) {
    run->state.skipped_in_a_row = row->skipped ? run->state.skipped_in_a_row + 1 : 0;
    run->result->step = row->step;
    run->result->tokens += row->tokens;
    run->result->step_seconds += row->step_seconds;
    run->result->exposed_seconds += row->wait_seconds;
    if (!run->lead) return;
    lk_status written = lk_metrics_append(&run->lead->metrics, row);
    if (!run->lead->trouble.code) run->lead->trouble = written;
    run->hooks->step_done(run->hooks->context, row, run->state.steps);
}

static lk_status diverged(const lk_run *run) {
    lk_path checkpoint = lk_checkpoint_path(run->options->save, run->saved_step);
    return lk_fail(LK_DIVERGED,
                   "the loss or gradient was not finite for %d steps in a row, up to "
                   "step %" PRId64 "; try a lower --lr. The last good checkpoint is %s",
                   MOST_SKIPS_IN_A_ROW, run->state.step,
                   run->saved_step < 0 ? "none: nothing was saved yet" : checkpoint.text);
}

static lk_status share_trouble(lk_run *run) {
    return lk_coll_agree(run->comm, run->lead ? run->lead->trouble : lk_ok());
}

lk_status lk_run_steps(lk_run *run) {
    if (run->state.step == run->state.steps) return lk_ok();
    read_batch(run);
    lk_status status = share_trouble(run);
    if (!status.code) hand_out_batch(run, run->state.step + 1);

    while (!status.code) {
        lk_step_metrics row;
        uint64_t flags = 0;
        status = measured_step(run, &row, &flags);
        if (!status.code) status = validate(run, &row);
        if (status.code) break;
        record(run, &row);
        if (run->state.skipped_in_a_row >= MOST_SKIPS_IN_A_ROW) return diverged(run);
        if (flags & TROUBLE) { /* the steps so far are good, so they are kept if that is possible */
            status = lk_run_save(run);
            return status.code ? status : share_trouble(run);
        }
        if (ends_here(run, flags)) break;
        /* Weights that have just given a NaN should not displace a good checkpoint. */
        if (!row.skipped && (flags & SAVE || is_multiple(row.step, run->options->save_interval)))
            status = lk_run_save(run);
        else if (lk_snapshot_is_due(row.step - run->result->first_step))
            status = lk_take_snapshot(run->job, run->engine.trace);
        if (!status.code && flags & FLUSH_TRACE) status = lk_trace_flush(run->engine.trace);
    }
    return status;
}
