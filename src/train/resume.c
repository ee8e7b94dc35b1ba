#include <inttypes.h>

#include "base/clock.h"
#include "train/run.h"

enum { MAX_RECORD_BYTES = 16 << 20 };

static lk_status find_loaded(lk_run *run) {
    const char *name = run->options->load;
    lk_found_checkpoint *checkpoint = &run->lead->checkpoint;
    if (lk_is_file(lk_path_join(name, LK_MANIFEST_FILE).text)) {
        checkpoint->found = true;
        checkpoint->folder = lk_path_format("%s", name);
        return lk_checkpoint_inspect(&run->job->arena, name, run->job->reporter,
                                     &checkpoint->manifest);
    }
    LK_TRY(lk_find_checkpoint(&run->job->arena, name, run->job->reporter, checkpoint));
    if (checkpoint->found) return lk_ok();
    return lk_fail(LK_BAD_INPUT,
                   "--load %s holds no checkpoint; to start from a model's weights "
                   "alone, use --init-from",
                   name);
}

lk_status lk_run_find_checkpoint(lk_run *run, lk_run_state *stored) {
    lk_arena *arena = &run->job->arena;
    lk_found_checkpoint *checkpoint = &run->lead->checkpoint;
    double began = lk_clock_seconds();
    run->outset.newest_saved = lk_checkpoint_before(run->options->save, INT64_MAX);
    LK_TRY(lk_find_checkpoint(arena, run->options->save, run->job->reporter, checkpoint));
    run->outset.saved_step = checkpoint->found ? checkpoint->manifest.step : -1;
    if (!checkpoint->found && run->options->load) LK_TRY(find_loaded(run));
    run->outset.from_checkpoint = checkpoint->found;
    if (!checkpoint->found) return lk_ok();
    run->result->load_seconds = lk_clock_seconds() - began;

    lk_blob text;
    LK_TRY(lk_read_file(arena, lk_path_join(checkpoint->folder.text, LK_PROGRESS_FILE).text,
                        MAX_RECORD_BYTES, &text));
    LK_TRY(lk_run_state_parse(&text, stored));
    LK_TRY(lk_read_file(arena, lk_path_join(checkpoint->folder.text, LK_RECIPE_FILE).text,
                        MAX_RECORD_BYTES, &text));
    return lk_options_from_yaml(LK_COMMAND_TRAIN, text.name, text.bytes, &run->lead->stored);
}

static lk_status compare_options(const lk_options *stored, const lk_options *wanted) {
    lk_option_difference difference = lk_options_compare(stored, wanted, true);
    if (!difference.flag) return lk_ok();
    return lk_fail(LK_BAD_INPUT, "%s was %s and is now %s", difference.flag, difference.first,
                   difference.second);
}

static lk_status compare_model(const lk_run *run, const lk_fingerprints *was) {
    const lk_fingerprints *is = &run->outset.state.fingerprints;
    if (was->initial_weights != is->initial_weights)
        return lk_fail(LK_BAD_INPUT, "--init-from is not the model that it started from");
    if (was->tokenizer != is->tokenizer)
        return lk_fail(LK_BAD_INPUT, "--tokenizer has another fingerprint than the one it used");
    lk_options sizes = run->lead->stored; /* a shallow copy, to compare these fields alone */
    sizes.num_layers = run->options->num_layers;
    sizes.hidden_size = run->options->hidden_size;
    sizes.num_attention_heads = run->options->num_attention_heads;
    sizes.num_query_groups = run->options->num_query_groups;
    sizes.ffn_hidden_size = run->options->ffn_hidden_size;
    sizes.vocab_size = run->options->vocab_size;
    sizes.untie_embeddings_and_output_weights = run->options->untie_embeddings_and_output_weights;
    return compare_options(&run->lead->stored, &sizes);
}

static lk_status compare_training(const lk_run *run, const lk_run_state *stored) {
    const lk_run_state *state = &run->outset.state;
    lk_options was = run->lead->stored; /* a shallow copy, without what may change */
    was.train_iters = run->options->train_iters;
    was.epochs = run->options->epochs;
    if (stored->step == 0) {
        was.lr_decay_iters = run->options->lr_decay_iters;
        was.lr_warmup_iters = run->options->lr_warmup_iters;
    }
    LK_TRY(compare_options(&was, run->options));
    if (stored->fingerprints.data != state->fingerprints.data)
        return lk_fail(LK_BAD_INPUT, "the data of --data-path has changed");
    if (stored->fingerprints.valid_data != state->fingerprints.valid_data)
        return lk_fail(LK_BAD_INPUT, "the data of --valid-data-path has changed");
    if (state->steps >= stored->steps) return lk_ok();
    return lk_fail(LK_BAD_INPUT,
                   "--train-iters was %" PRId64 " and is now %" PRId64 ", and a run "
                   "can only be made longer",
                   stored->steps, state->steps);
}

static void tell_of_changes(const lk_run *run, const lk_run_state *stored) {
    const lk_run_state *state = &run->outset.state;
    if (state->steps > stored->steps && stored->step > 0 &&
        run->options->lr_decay_iters == run->lead->stored.lr_decay_iters)
        lk_note(run->job->reporter,
                "the run grows from %" PRId64 " to %" PRId64 " steps, and keeps "
                "its stored --lr-decay-iters %" PRId64,
                stored->steps, state->steps, run->options->lr_decay_iters);
    if (stored->bound_world && state->bound_world && stored->bound_world != state->bound_world)
        lk_note(run->job->reporter,
                "warning: with --grad-sync step the world size is part of the "
                "recipe; it was %" PRId64 " and is now %" PRId64
                ", so the bits will differ from an "
                "unbroken run",
                stored->bound_world, state->bound_world);
}

lk_status lk_run_resume(lk_run *run, const lk_run_state *stored) {
    const lk_found_checkpoint *checkpoint = &run->lead->checkpoint;
    lk_run_state *state = &run->outset.state;
    bool own = run->outset.saved_step >= 0;
    lk_status difference = compare_model(run, &stored->fingerprints);
    bool fits = !difference.code;
    if (fits) difference = compare_training(run, stored);
    /* Training on with other settings is what --load is for. */
    if (difference.code && (own || !fits))
        return lk_fail(LK_BAD_INPUT, "%s is of another recipe: %s; %s", checkpoint->folder.text,
                       difference.message,
                       own ? "restore the option to resume, or give --save another folder"
                           : "--load needs the same model");
    if (stored->step > state->steps)
        return lk_fail(LK_BAD_INPUT, "%s is past the last step, %" PRId64 "; raise --train-iters",
                       checkpoint->folder.text, state->steps);
    if (difference.code)
        lk_note(run->job->reporter, "the recipe differs from that of --load: %s",
                difference.message);
    tell_of_changes(run, stored);
    state->step = stored->step;
    state->position = stored->position;
    state->skipped_in_a_row = stored->skipped_in_a_row;
    /* A kill can come between the last checkpoint and the export. */
    run->outset.finished = own && state->step == state->steps &&
                           !lk_checkpoint_check_file(&checkpoint->manifest,
                                                     lk_path_join(run->options->save, "model").text,
                                                     LK_WEIGHTS_FILE, run->job->reporter)
                                .code;
    return lk_ok();
}
