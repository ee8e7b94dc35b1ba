#include "data/dataset.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/integers.h"
#include "data/cache.h"

/* Up to WHOLE_TOKENS are all read at the start; of more, SAMPLED_BLOCKS spread evenly. */
enum { WHOLE_TOKENS = 1 << 27, BLOCK_TOKENS = 1024, SAMPLED_BLOCKS = 1024 };

struct lk_dataset {
    lk_arena arena;
    lk_inputs inputs;
    lk_token_file *files; /* joined into one row of tokens; for text, the one cache entry */
    int64_t *starts;      /* [file_count + 1] in that row */
    int file_count;
    const lk_pair **pairs; /* [samples], or NULL for a stream */
    int64_t sequence_length, vocabulary, samples, tokens;
    uint64_t fingerprint;
};

static lk_status read_row(const lk_dataset *dataset, int64_t first, int64_t count,
                          int32_t *tokens) {
    int index = 0;
    for (int high = dataset->file_count; high - index > 1;) {
        int middle = index + (high - index) / 2;
        if (dataset->starts[middle] <= first)
            index = middle;
        else
            high = middle;
    }
    for (int64_t done = 0; done < count; index++) {
        int64_t part = lk_min(count - done, dataset->starts[index + 1] - first - done);
        LK_TRY(lk_token_file_read(&dataset->files[index], first + done - dataset->starts[index],
                                  part, dataset->vocabulary, tokens + done));
        done += part;
    }
    return lk_ok();
}

static void mix(lk_dataset *dataset, const void *bytes, int64_t size) {
    dataset->fingerprint = XXH3_64bits_withSeed(bytes, (size_t)size, dataset->fingerprint);
}

static void release_pages(const lk_dataset *dataset) {
    for (int i = 0; i < dataset->file_count; i++)
        lk_token_file_release_pages(&dataset->files[i]);
}

static lk_status check_and_fingerprint(lk_dataset *dataset, const lk_reporter *reporter) {
    int64_t total = dataset->starts[dataset->file_count];
    bool whole = total <= WHOLE_TOKENS;
    int64_t blocks = whole ? lk_divide_up(total, BLOCK_TOKENS) : SAMPLED_BLOCKS;
    mix(dataset, &total, sizeof total);
    for (int64_t block = 0; block < blocks; block++) {
        int64_t first = whole                ? block * BLOCK_TOKENS
                        : block + 1 < blocks ? block * (total / blocks)
                                             : total - BLOCK_TOKENS;
        int64_t count = lk_min(BLOCK_TOKENS, total - first);
        int32_t tokens[BLOCK_TOKENS];
        LK_TRY(read_row(dataset, first, count, tokens));
        mix(dataset, tokens, 4 * count);
        if (!whole || block % 256 == 0) lk_progress(reporter, "checking tokens", block, blocks);
        if (block % (whole ? 4096 : 64) == 0) release_pages(dataset);
    }
    release_pages(dataset);
    return lk_ok();
}

static lk_status refuse_overlong(const lk_dataset *dataset, const lk_cached *cached,
                                 const lk_pair *first) {
    int64_t count = 0, longest = 0;
    for (int64_t i = 0; i < cached->pair_count; i++) {
        count += cached->pairs[i].length > dataset->sequence_length + 1;
        longest = lk_max(longest, cached->pairs[i].length);
    }
    return lk_fail(LK_BAD_INPUT,
                   "%s: line %" PRId64 ": its %d tokens do not fit --seq-length %" PRId64
                   " (%" PRId64 " of %" PRId64 " records are too long); pass --seq-length %" PRId64
                   ", --overlong truncate or --overlong skip",
                   dataset->inputs.files[first->input].path, first->line, first->length,
                   dataset->sequence_length, count, cached->pair_count, longest - 1);
}

static lk_status choose_pairs(lk_dataset *dataset, const lk_dataset_config *config,
                              const lk_cached *cached) {
    dataset->pairs = lk_arena_allocate(&dataset->arena, cached->pair_count, sizeof(void *));
    if (!dataset->pairs) return lk_out_of_memory();
    int64_t room = dataset->sequence_length + 1, overlong = 0, all_prompt = 0;
    for (const lk_pair *pair = cached->pairs; pair < cached->pairs + cached->pair_count; pair++) {
        mix(dataset, (int32_t[]){pair->length, pair->prompt_length}, 8);
        if (pair->length > room) {
            if (config->overlong == LK_OVERLONG_ERROR)
                return refuse_overlong(dataset, cached, pair);
            overlong++;
            if (config->overlong == LK_OVERLONG_SKIP) continue;
        }
        all_prompt += pair->prompt_length >= room;
        dataset->pairs[dataset->samples++] = pair;
        dataset->tokens += lk_min(pair->length, room);
    }
    const char *name = dataset->inputs.name;
    if (dataset->samples == all_prompt)
        return lk_fail(LK_BAD_INPUT, "%s: no completion fits in --seq-length %" PRId64 "; raise it",
                       name, dataset->sequence_length);
    if (overlong > 0)
        lk_note(config->reporter, "%s: %s %" PRId64 " of %" PRId64 " records that are too long",
                name, config->overlong == LK_OVERLONG_SKIP ? "skipped" : "truncated", overlong,
                cached->pair_count);
    if (all_prompt > 0)
        lk_note(config->reporter, "%s: %" PRId64 " of them keep none of their completion", name,
                all_prompt);
    return lk_ok();
}

static lk_status count_samples(lk_dataset *dataset) {
    dataset->tokens = dataset->starts[dataset->file_count];
    dataset->samples = lk_max(0, dataset->tokens - 1) / dataset->sequence_length;
    if (dataset->samples > 0) return lk_ok();
    return lk_fail(LK_BAD_INPUT,
                   "%s: too short: it has %" PRId64 " tokens, and one sample needs %" PRId64
                   "; give more data or lower --seq-length",
                   dataset->inputs.name, dataset->tokens, dataset->sequence_length + 1);
}

static lk_status open_files(lk_dataset *dataset, const lk_dataset_config *config,
                            lk_cached *cached) {
    const lk_inputs *inputs = &dataset->inputs;
    if (!inputs->tokens && !config->tokenizer)
        return lk_fail(LK_BAD_INPUT, "%s: text needs a tokenizer; pass --tokenizer", inputs->name);
    int count = inputs->tokens ? inputs->count : 1;
    dataset->files = lk_arena_allocate(&dataset->arena, count, sizeof *dataset->files);
    dataset->starts = lk_arena_allocate(&dataset->arena, count + 1, sizeof *dataset->starts);
    if (!dataset->files || !dataset->starts) return lk_out_of_memory();
    dataset->file_count = count;
    for (int i = 0; i < count; i++) {
        lk_token_file *file = &dataset->files[i];
        if (inputs->tokens) lk_progress(config->reporter, "opening token files", i, count);
        lk_status status = inputs->tokens ? lk_token_file_open(&inputs->files[i], file)
                                          : lk_cache_open(config, inputs, cached);
        if (!inputs->tokens) *file = cached->tokens;
        LK_TRY(status);
        dataset->starts[i + 1] = dataset->starts[i] + file->layout.count;
    }
    return lk_ok();
}

/* Ids of another tokenizer may all be in range, and would train without complaint. */
static lk_status check_one_vocabulary(const lk_dataset *dataset, const lk_tokenizer *tokenizer) {
    uint64_t expected = tokenizer ? lk_tokenizer_vocabulary_fingerprint(tokenizer) : 0;
    const char *source = "this model's";
    for (int i = 0; i < dataset->file_count; i++) {
        const lk_token_file *file = &dataset->files[i];
        uint64_t found = file->layout.vocabulary_fingerprint;
        if (found == 0 || found == expected) continue;
        if (expected != 0)
            return lk_fail(LK_BAD_INPUT,
                           "%s was made with another tokenizer than %s (fingerprint %016" PRIx64
                           ", not %016" PRIx64
                           "); pass the --tokenizer that made it, or tokenize its text again",
                           file->mapped.name, source, found, expected);
        expected = found;
        source = file->mapped.name;
    }
    return lk_ok();
}

static lk_status load(lk_dataset *dataset, const lk_dataset_config *config) {
    if (config->sequence_length < 1 || config->sequence_length >= INT32_MAX ||
        config->vocabulary < 1)
        return lk_fail(LK_BAD_INPUT, "--seq-length and --vocab-size must be from 1 to 2^31 - 2");
    dataset->sequence_length = config->sequence_length;
    dataset->vocabulary = config->vocabulary;
    LK_TRY(lk_list_inputs(config->paths, config->path_count, config->reporter, &dataset->arena,
                          &dataset->inputs));
    lk_cached cached = {0};
    LK_TRY(open_files(dataset, config, &cached));
    LK_TRY(check_one_vocabulary(dataset, config->tokenizer));
    LK_TRY(cached.pairs ? choose_pairs(dataset, config, &cached) : count_samples(dataset));
    return check_and_fingerprint(dataset, config->reporter);
}

lk_status lk_dataset_open(const lk_dataset_config *config, lk_dataset **dataset) {
    *dataset = calloc(1, sizeof **dataset);
    if (!*dataset) return lk_out_of_memory();
    lk_status status = load(*dataset, config);
    if (status.code) {
        lk_dataset_close(*dataset);
        *dataset = NULL;
    }
    return status;
}

void lk_dataset_close(lk_dataset *dataset) {
    if (!dataset) return;
    for (int i = 0; i < dataset->file_count; i++)
        lk_token_file_close(&dataset->files[i]);
    lk_arena_free(&dataset->arena);
    free(dataset);
}

int64_t lk_dataset_samples(const lk_dataset *dataset) {
    return dataset->samples;
}

int64_t lk_dataset_tokens(const lk_dataset *dataset) {
    return dataset->tokens;
}

uint64_t lk_dataset_fingerprint(const lk_dataset *dataset) {
    return dataset->fingerprint;
}

lk_status lk_dataset_read(const lk_dataset *dataset, int64_t index, lk_sample *sample,
                          int32_t *tokens) {
    if (index < 0 || index >= dataset->samples)
        return lk_fail(LK_MISUSE, "there is no sample %" PRId64 " among %" PRId64, index,
                       dataset->samples);
    *sample = (lk_sample){(int32_t)dataset->sequence_length + 1, 1};
    if (!dataset->pairs)
        return read_row(dataset, index * dataset->sequence_length, sample->length, tokens);
    const lk_pair *pair = dataset->pairs[index];
    sample->length = (int32_t)lk_min(sample->length, pair->length);
    sample->first_counted = (int32_t)lk_min(sample->length, lk_max(1, pair->prompt_length));
    return read_row(dataset, pair->start, sample->length, tokens);
}
