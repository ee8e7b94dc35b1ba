/* The lines that a job begins with, which show every default as it was settled. */
#include <inttypes.h>

#include "base/tensor_table.h"
#include "train/run.h"

void lk_run_announce(const lk_run *run) {
    const lk_reporter *reporter = run->job->reporter;
    const lk_options *options = run->options;
    const lk_workload *workload = &run->engine.workload;
    const lk_model_config *model = &workload->model;
    int world = lk_comm_world_size(run->comm);
    lk_note(reporter,
            "model    %" PRId64 " parameters: %" PRId64 " layers, width %" PRId64 ", %" PRId64
            " heads (%" PRId64 " for keys), feed-forward %" PRId64 ", vocabulary %" PRId64,
            lk_table_elements(&workload->dist.table), model->layers, model->hidden, model->heads,
            model->kv_heads, model->ffn, model->vocabulary);
    lk_note(reporter,
            "data     %" PRId64 " tokens: %" PRId64 " samples to train on, %" PRId64
            " for validation; sequence length %" PRId64,
            lk_dataset_tokens(run->train_split.dataset), run->outset.train_samples,
            run->outset.valid_samples, options->seq_length);
    lk_note(reporter,
            "steps    %" PRId64 " of %" PRId64 " samples (%.3g epochs), micro-batch %" PRId64
            "; lr %g, warm-up %" PRId64 ", down to %g at step %" PRId64,
            run->state.steps, options->global_batch_size,
            (double)run->state.steps * (double)options->global_batch_size /
                (double)run->outset.train_samples,
            options->micro_batch_size, options->lr, options->lr_warmup_iters, options->min_lr,
            options->lr_decay_iters);
    lk_note(reporter, "ranks    %d with %d thread%s each on %s%s, stage %" PRId64 "; saving to %s",
            world, workload->device.threads, workload->device.threads == 1 ? "" : "s",
            run->engine.device->name, options->bf16 ? " in bf16" : "", options->zero_stage,
            options->save);
    if (workload->micro_batches < world)
        lk_note(reporter,
                "warning: a step has %" PRId64 " micro-batches, so some ranks only hold "
                "their shards; lower --micro-batch-size or raise --global-batch-size",
                workload->micro_batches);
    if (options->local_steps)
        lk_note(reporter,
                "workers  %" PRId64 ", with an outer step every %" PRId64
                " steps (lr %g, momentum %g); their number is part of the recipe",
                options->workers, options->local_steps, options->outer_lr, options->outer_momentum);
    if (options->optimizer == LK_OPTION_MUON)
        lk_note(reporter, "muon     lr %g for the blocks' matrices", options->muon_lr);
    if (run->state.bound_world)
        lk_note(reporter, "with --grad-sync step the weights repeat on this world size only");
    if (run->outset.from_checkpoint)
        lk_note(reporter, "resuming from %s", run->lead->checkpoint.folder.text);
}
