#include "report/record_files.h"

#include <math.h>
#include <stdarg.h>

#include "train/snapshot.h"

static const double largest_amount = 1e18;

static bool is_amount(double value) {
    return value >= 0 && value <= largest_amount;
}

static lk_status require(bool holds) {
    return holds ? lk_ok() : lk_fail(LK_BAD_INPUT, "a number is out of range");
}

static lk_status unpack(json_t *value, const char *format, ...) {
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    int failed = json_vunpack_ex(value, &error, 0, format, arguments);
    va_end(arguments);
    return failed ? lk_fail(LK_BAD_INPUT, "%s", error.text) : lk_ok();
}

/* Replaces a text of Jansson's with a copy that lasts. */
static lk_status keep(lk_arena *arena, const char **text) {
    *text = lk_arena_format(arena, "%s", *text ? *text : "");
    return *text ? lk_ok() : lk_out_of_memory();
}

typedef lk_status item_reader(lk_arena *arena, json_t *value, void *item);

typedef struct list {
    void *items;
    int count;
} list;

static lk_status take_list(lk_arena *arena, json_t *object, const char *key, item_reader *take,
                           size_t item_size, list *taken) {
    json_t *array = json_object_get(object, key);
    *taken = (list){lk_arena_allocate(arena, (int64_t)json_array_size(array) + 1, item_size),
                    (int)json_array_size(array)};
    if (!taken->items) return lk_out_of_memory();
    if (taken->count == 0) return lk_fail(LK_BAD_INPUT, "\"%s\" must be a list with entries", key);
    for (int i = 0; i < taken->count; i++) {
        lk_status status =
            take(arena, json_array_get(array, (size_t)i), (char *)taken->items + i * item_size);
        if (status.code) return lk_explain(status, "%s[%d]", key, i);
    }
    return lk_ok();
}

static lk_status take_amount(lk_arena *arena, json_t *value, void *item) {
    (void)arena;
    LK_TRY(unpack(value, "F", item));
    return require(is_amount(*(double *)item));
}

static lk_status take_rank(lk_arena *arena, json_t *value, void *item) {
    lk_rank_plan *rank = item;
    double *parts = rank->parts;
    LK_TRY(unpack(value, "{sFsFsFsFsFsFsF}", "weight_bytes", &parts[0], "gradient_bytes", &parts[1],
                  "optimizer_bytes", &parts[2], "transit_bytes", &parts[3], "activation_bytes",
                  &parts[4], "peak_bytes", &rank->peak_bytes, "bytes_sent_per_step",
                  &rank->bytes_sent));
    for (int part = 0; part < LK_MEMORY_PARTS; part++)
        LK_TRY(require(is_amount(parts[part])));
    LK_TRY(require(is_amount(rank->peak_bytes) && rank->peak_bytes >= 1));
    rank->host = json_string_value(json_object_get(value, "host"));
    return keep(arena, &rank->host);
}

static lk_status take_owners(lk_arena *arena, json_t *value, void *item) {
    (void)arena;
    lk_owners *owners = item;
    LK_TRY(unpack(value, "[iiF]", &owners->first_rank, &owners->last_rank, &owners->elements));
    return require(owners->first_rank >= 0 && owners->first_rank <= owners->last_rank &&
                   is_amount(owners->elements) && owners->elements >= 1);
}

static lk_status take_tensor(lk_arena *arena, json_t *value, void *item) {
    lk_tensor_record *tensor = item;
    int frozen = 0;
    json_t *shape = NULL;
    list owners;
    LK_TRY(unpack(value, "{sssosbs[FF]}", "name", &tensor->name, "shape", &shape, "frozen", &frozen,
                  "buckets", &tensor->first_bucket, &tensor->last_bucket));
    LK_TRY(require(is_amount(tensor->first_bucket) && is_amount(tensor->last_bucket) &&
                   json_array_size(shape) <= LK_MAX_DIMENSIONS));
    LK_TRY(take_list(arena, value, "owners", take_owners, sizeof(lk_owners), &owners));
    tensor->frozen = frozen;
    tensor->owners = owners.items;
    tensor->owner_count = owners.count;
    for (const lk_owners *some = tensor->owners; some < tensor->owners + owners.count; some++)
        tensor->elements += some->elements * ((double)some->last_rank - some->first_rank + 1);
    tensor->shape = "";
    for (size_t d = 0; d < json_array_size(shape) && tensor->shape; d++)
        tensor->shape = lk_arena_format(arena, "%s%s%.15g", tensor->shape, d ? " × " : "",
                                        json_number_value(json_array_get(shape, d)));
    return tensor->shape ? keep(arena, &tensor->name) : lk_out_of_memory();
}

lk_status lk_take_job_record(json_t *object, lk_records *records) {
    lk_arena *arena = &records->arena;
    lk_job_record job = {0};
    list ranks, tensors;
    LK_TRY(unpack(object, "{sFsFsssisisisFsF}", "first_step", &job.first_step, "steps", &job.steps,
                  "device", &job.device, "threads", &job.threads, "zero_stage", &job.stage,
                  "workers", &job.workers, "parameters", &job.parameters, "buckets", &job.buckets));
    LK_TRY(keep(arena, &job.device));
    LK_TRY(take_list(arena, object, "ranks", take_rank, sizeof *job.ranks, &ranks));
    LK_TRY(take_list(arena, object, "tensors", take_tensor, sizeof *job.tensors, &tensors));
    LK_TRY(require(is_amount(job.first_step) && is_amount(job.steps) && job.stage >= 0 &&
                   job.stage <= 3 && job.workers >= 1 && ranks.count % job.workers == 0 &&
                   is_amount(job.parameters) && is_amount(job.buckets) && job.buckets >= 1));
    job.on_gpu = json_is_true(json_object_get(object, "on_gpu"));
    job.world = ranks.count;
    job.ranks = ranks.items;
    job.tensors = tensors.items;
    job.tensor_count = tensors.count;
    for (int t = 0; t < job.tensor_count; t++)
        for (int i = 0; i < job.tensors[t].owner_count; i++)
            if (job.tensors[t].owners[i].last_rank >= job.world / job.workers)
                return lk_fail(LK_BAD_INPUT, "tensors[%d]: an owner is no rank of the job", t);
    records->job = job;
    return lk_ok();
}

lk_status lk_take_peaks(json_t *object, lk_records *records) {
    list peaks;
    LK_TRY(
        take_list(&records->arena, object, "peak_rss_bytes", take_amount, sizeof(double), &peaks));
    if (records->job.world && peaks.count != records->job.world)
        return lk_fail(LK_BAD_INPUT, "it is of %d ranks, and the job has %d", peaks.count,
                       records->job.world);
    records->peak_bytes = peaks.items;
    records->peak_count = peaks.count;
    return lk_ok();
}

static lk_status take_event(lk_arena *arena, json_t *value, void *item) {
    lk_step_event *event = item;
    event->bucket = -1;
    event->is_transfer = json_object_get(value, "wait") != NULL;
    LK_TRY(unpack(value, "{sisssFsFs?Fs?Fs?F}", "rank", &event->rank, "name", &event->name, "start",
                  &event->start, "end", &event->end, "wait", &event->wait, "bucket", &event->bucket,
                  "bytes_sent", &event->bytes_sent));
    LK_TRY(require(event->rank >= 0 && is_amount(fabs(event->start)) &&
                   is_amount(fabs(event->end)) && is_amount(event->wait) &&
                   is_amount(event->bucket + 1) && is_amount(event->bytes_sent)));
    return keep(arena, &event->name);
}

lk_status lk_take_snapshot_record(json_t *object, lk_records *records) {
    lk_snapshot_record snapshot = {0};
    int whole = 0, ranks = 1;
    list events;
    LK_TRY(unpack(object, "{sFsFsb}", "step", &snapshot.step, "microseconds",
                  &snapshot.microseconds, "whole", &whole));
    LK_TRY(require(is_amount(snapshot.step) && snapshot.step >= 1 &&
                   is_amount(snapshot.microseconds) && snapshot.microseconds >= 1));
    LK_TRY(
        take_list(&records->arena, object, "events", take_event, sizeof(lk_step_event), &events));
    snapshot.whole = whole;
    snapshot.events = events.items;
    snapshot.event_count = events.count;
    for (int i = 1; i < events.count; i++)
        ranks += snapshot.events[i].rank != snapshot.events[i - 1].rank;
    if (ranks > LK_SNAPSHOT_RANKS || events.count > LK_SNAPSHOT_RANKS * LK_MOST_STEP_EVENTS)
        return lk_fail(LK_BAD_INPUT, "it may hold %d ranks, one after another, of %d events each",
                       LK_SNAPSHOT_RANKS, LK_MOST_STEP_EVENTS);
    LK_TRY(lk_take_peaks(object, records));
    records->snapshot = snapshot;
    return lk_ok();
}
