#include <inttypes.h>
#include <string.h>

#include "train/recipe.h"
#include "train/run.h"

/* A checkpoint holds a pretrained model's config and tokenizer too, so a resume goes on even
 * if the original is gone. One that is still there must be the same. */
static lk_status open_pretrained(lk_run *run, const lk_run_state *stored) {
    lk_sources *sources = &run->lead->sources;
    const lk_found_checkpoint *checkpoint = &run->lead->checkpoint;
    uint64_t *fingerprint = &run->outset.state.fingerprints.initial_weights;

    lk_status status = lk_sources_open_model(sources, run->options->init_from, run->job);
    if (!status.code) return lk_sources_model_fingerprint(sources, fingerprint);
    if (!checkpoint->found || !stored->fingerprints.initial_weights) return status;
    lk_note(run->job->reporter, "--init-from cannot be read, and is not needed to resume (%s)",
            status.message);
    *fingerprint = stored->fingerprints.initial_weights;
    sources->model_path = checkpoint->folder;
    return lk_model_folder_open(checkpoint->folder.text, NULL, &sources->model);
}

static lk_status settle_model(lk_run *run, const lk_run_state *stored) {
    lk_options *options = run->job->options;
    lk_sources *sources = &run->lead->sources;
    if (options->init_from) LK_TRY(open_pretrained(run, stored));
    LK_TRY(lk_sources_open_tokenizer(sources, options));
    int64_t vocabulary = sources->tokenizer ? lk_tokenizer_vocabulary(sources->tokenizer) : 0;
    if (sources->tokenizer)
        run->outset.state.fingerprints.tokenizer = lk_tokenizer_fingerprint(sources->tokenizer);
    if (!sources->model) return lk_settle_new_model(options, vocabulary, &run->outset.model);
    run->outset.model = *lk_model_folder_config(sources->model);
    return lk_ok();
}

static lk_status open_data(lk_run *run) {
    const lk_options *options = run->options;
    lk_sources *sources = &run->lead->sources;
    lk_outset *outset = &run->outset;
    LK_TRY(lk_sources_open_data(sources, run->job, outset->model.vocabulary));
    outset->state.fingerprints.data = lk_dataset_fingerprint(sources->data);
    outset->train_samples = lk_dataset_samples(sources->data);
    if (sources->valid_data) {
        outset->state.fingerprints.valid_data = lk_dataset_fingerprint(sources->valid_data);
        outset->valid_samples = lk_dataset_samples(sources->valid_data);
        return lk_ok();
    }
    outset->valid_samples = (int64_t)(options->valid_fraction * (double)outset->train_samples);
    if (outset->valid_samples == outset->train_samples) outset->valid_samples--;
    outset->train_samples -= outset->valid_samples;
    if (options->valid_fraction > 0 && outset->valid_samples == 0)
        lk_note(run->job->reporter, "%" PRId64 " samples are too few to keep any for validation",
                outset->train_samples);
    return lk_ok();
}

static lk_status settle_length(lk_run *run) {
    lk_options *options = run->job->options;
    LK_TRY(lk_settle_steps(options, run->outset.train_samples, &run->outset.state.steps));
    /* Past its first step a run keeps its schedule, or it would not be the same run. */
    const lk_found_checkpoint *checkpoint = &run->lead->checkpoint;
    bool under_way = checkpoint->found && checkpoint->manifest.step > 0;
    return lk_settle_schedule(options, &run->outset.model,
                              under_way ? run->lead->stored.lr_decay_iters
                                        : run->outset.state.steps);
}

lk_status lk_run_prepare(lk_run *run) {
    lk_options *options = run->job->options;
    lk_lead *lead = run->lead;
    if (!options->save) options->save = "lockstep-run";
    lk_option_mark_given(options, &options->save);
    LK_TRY(lk_lock_run(options->save, false, &lead->lock));
    lk_run_state stored = {0};
    LK_TRY(lk_run_find_checkpoint(run, &stored));

    LK_TRY(lk_settle_workers(options, lk_comm_world_size(run->comm), lead->stored.workers));
    LK_TRY(lk_settle_batch(options));
    LK_TRY(settle_model(run, &stored));
    /* A bad shape or --freeze, or a missing GPU, is refused before any long tokenizing. */
    lk_workload workload;
    LK_TRY(lk_workload_create(&run->job->arena, options, &run->outset.model, 1, 1, &workload));
    LK_TRY(lk_device_memory(&workload.device, &(lk_device_room){0}));
    LK_TRY(open_data(run));
    LK_TRY(settle_length(run));
    if (options->grad_sync == LK_OPTION_SYNC_STEP)
        run->outset.state.bound_world = lk_comm_world_size(run->comm);
    if (lead->checkpoint.found) LK_TRY(lk_run_resume(run, &stored));

    const char *recipe = "";
    LK_TRY(lk_options_to_yaml(options, true, &run->job->arena, &recipe));
    lead->recipe = (lk_blob){LK_RECIPE_FILE, recipe, (int64_t)strlen(recipe)};
    return lk_sources_files(&lead->sources, &run->outset.model, 2, &run->job->arena, &lead->files,
                            &lead->file_count);
}
