#include "train/forecast.h"
#include "train/recipe.h"
#include "train/sources.h"
#include "train/train.h"

/* What rank 0 finds out and tells the others. */
typedef struct outset {
    lk_model_config model;
    int64_t samples;
} outset;

static lk_status prepare(lk_job *job, lk_sources *sources, outset *found) {
    LK_TRY(lk_settle_batch(job->options));
    LK_TRY(lk_sources_open_model(sources, job->options->model, job));
    found->model = *lk_model_folder_config(sources->model);
    LK_TRY(lk_sources_open_tokenizer(sources, job->options));
    LK_TRY(lk_sources_open_data(sources, job, found->model.vocabulary));
    found->samples = lk_dataset_samples(sources->data);
    return lk_ok();
}

static lk_status evaluate(lk_job *job, lk_sources *sources, lk_engine *engine,
                          lk_evaluation *result) {
    bool leads = lk_job_leads(job);
    outset found = {0};
    LK_TRY(lk_coll_agree(job->comm, leads ? prepare(job, sources, &found) : lk_ok()));
    LK_TRY(lk_job_share_options(job));
    lk_coll_broadcast(job->comm, LK_PURPOSE_CONTROL, 0, &found, sizeof found);
    LK_TRY(lk_comm_status(job->comm));

    lk_workload workload;
    lk_status status = lk_job_workload(job, &found.model, &workload);
    LK_TRY(lk_coll_agree(job->comm, status.code ? status : lk_check_memory(job, &workload)));
    LK_TRY(lk_engine_create(engine, &workload, job->comm));
    LK_TRY(lk_dist_broadcast_weights(engine->dist, leads ? lk_model_folder_weights(sources->model)
                                                         : (lk_tensor_reader){0}));
    lk_split all = {.dataset = sources->data, .count = found.samples};
    return lk_engine_evaluate(engine, &all, job->reporter, result);
}

lk_status lk_evaluate(lk_job *job, lk_evaluation *result) {
    lk_sources sources = {0};
    lk_engine engine = {0};
    lk_status status = evaluate(job, &sources, &engine, result);
    lk_engine_destroy(&engine);
    lk_sources_close(&sources);
    return status;
}
