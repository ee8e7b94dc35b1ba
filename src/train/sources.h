/* The files behind a job: a pretrained model, a tokenizer and data. Only rank 0 opens them. */
#ifndef LK_TRAIN_SOURCES_H
#define LK_TRAIN_SOURCES_H

#include "data/dataset.h"
#include "store/model_folder.h"
#include "train/job.h"

/* Starts zeroed. Any part may be NULL. */
typedef struct lk_sources {
    lk_path model_path;
    lk_model_folder *model;
    lk_tokenizer *tokenizer;
    lk_dataset *data, *valid_data;
} lk_sources;

/* `name` is as lk_find_weights takes it. */
lk_status lk_sources_open_model(lk_sources *sources, const char *name, const lk_job *job);

/* After the model, if there is one: --tokenizer, the model's own, or bytes. */
lk_status lk_sources_open_tokenizer(lk_sources *sources, lk_options *options);

/* Token ids must be below `vocabulary`. */
lk_status lk_sources_open_data(lk_sources *sources, const lk_job *job, int64_t vocabulary);

/* Of the open model's weights, from a sample of each tensor. */
lk_status lk_sources_model_fingerprint(const lk_sources *sources, uint64_t *fingerprint);

/* What is saved beside the weights, with `spare` free places after it. It lives in `arena` and in
 * the sources. */
lk_status lk_sources_files(const lk_sources *sources, const lk_model_config *model, int spare,
                           lk_arena *arena, lk_blob **files, int *count);

void lk_sources_close(lk_sources *sources);

#endif
