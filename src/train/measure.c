#include "train/measure.h"

#include <inttypes.h>

#include "base/clock.h"
#include "train/recipe.h"

enum { MOST_SKIPS_IN_A_ROW = 5 };

lk_measured_step lk_begin_measuring(lk_run *run) {
    int64_t step = run->state.step;
    lk_comm_set_step(run->comm, step);
    lk_trace_step(run->engine.trace, step);
    lk_step_metrics row = {.step = step,
                           .lr = lk_learning_rate(run->options, step),
                           .tokens = lk_feed_counts(&run->feed).batch,
                           .bytes_sent = run->next_token_bytes};
    run->next_token_bytes = 0;
    return (lk_measured_step){row, lk_comm_traffic(run->comm, LK_PURPOSE_COUNT),
                              lk_clock_seconds()};
}

void lk_end_measuring(lk_run *run, const lk_step_summary *summary, lk_measured_step *step) {
    lk_step_metrics *row = &step->row;
    lk_traffic after = lk_comm_traffic(run->comm, LK_PURPOSE_COUNT);
    row->step_seconds = lk_clock_seconds() - step->began;
    row->wait_seconds = after.exposed_seconds - step->before.exposed_seconds;
    row->bytes_sent += after.bytes_sent - step->before.bytes_sent - run->next_token_bytes;
    row->loss = summary->loss;
    row->grad_norm = summary->gradient_norm;
    row->skipped = !summary->finite;
    run->result->hidden_seconds += after.hidden_seconds - step->before.hidden_seconds;
}

void lk_hand_out_next_batch(lk_run *run) {
    int64_t before = lk_comm_traffic(run->comm, LK_PURPOSE_TOKENS).bytes_sent;
    lk_comm_set_step(run->comm, run->state.step + 1);
    lk_feed_hand_out(&run->feed, LK_PURPOSE_TOKENS);
    lk_comm_set_step(run->comm, run->state.step);
    run->next_token_bytes = lk_comm_traffic(run->comm, LK_PURPOSE_TOKENS).bytes_sent - before;
}

static lk_status diverged(const lk_run *run) {
    lk_path checkpoint = lk_checkpoint_path(run->options->save, run->saved_step);
    return lk_fail(LK_DIVERGED,
                   "the loss or gradient was not finite for %d steps in a row, up to "
                   "step %" PRId64 "; try a lower --lr. The last good checkpoint is %s",
                   MOST_SKIPS_IN_A_ROW, run->state.step,
                   run->saved_step < 0 ? "none: nothing was saved yet" : checkpoint.text);
}

lk_status lk_record_step(lk_run *run, const lk_step_metrics *row) {
    lk_train_result *result = run->result;
    result->step = row->step;
    result->tokens += row->tokens;
    result->step_seconds += row->step_seconds;
    result->exposed_seconds += row->wait_seconds;
    if (row->validated) result->valid_loss = row->valid_loss;
    if (run->lead) {
        lk_status written = lk_metrics_append(&run->lead->metrics, row);
        if (!run->lead->trouble.code) run->lead->trouble = written;
        run->hooks->step_done(run->hooks->context, row, run->state.steps);
    }
    run->state.skipped_in_a_row = row->skipped ? run->state.skipped_in_a_row + 1 : 0;
    return run->state.skipped_in_a_row >= MOST_SKIPS_IN_A_ROW ? diverged(run) : lk_ok();
}
