#include "train/metrics.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"

static int64_t bytes_through_step(const char *path, int64_t step) {
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    char *line = NULL;
    size_t room = 0;
    int64_t kept = 0;
    for (ssize_t length; (length = getline(&line, &room, file)) > 0 && line[length - 1] == '\n';) {
        json_t *row = json_loadb(line, (size_t)length, 0, NULL);
        bool later = json_integer_value(json_object_get(row, "step")) > step;
        json_decref(row);
        if (later) break;
        kept += length;
    }
    free(line);
    fclose(file);
    return kept;
}

lk_status lk_metrics_open(lk_metrics *metrics, const char *run, int64_t step) {
    metrics->path = lk_path_join(run, "metrics.jsonl");
    metrics->size = bytes_through_step(metrics->path.text, step);
    metrics->file = open(metrics->path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (metrics->file >= 0 && ftruncate(metrics->file, metrics->size) == 0) return lk_ok();
    return lk_fail_errno(LK_IO_FAILED, "cannot write %s", metrics->path.text);
}

lk_status lk_metrics_append(lk_metrics *metrics, const lk_step_metrics *row) {
    json_t *object =
        json_pack("{sIsososfsfsfsIsI}", "step", (json_int_t)row->step, "loss",
                  lk_json_number(row->loss), "grad_norm", lk_json_number(row->grad_norm), "lr",
                  row->lr, "step_seconds", row->step_seconds, "wait_seconds", row->wait_seconds,
                  "bytes_sent", (json_int_t)row->bytes_sent, "tokens", (json_int_t)row->tokens);
    if (row->validated) json_object_set_new(object, "valid_loss", lk_json_number(row->valid_loss));
    if (row->skipped) json_object_set_new(object, "skipped", json_true());
    char line[512];
    size_t length = object ? json_dumpb(object, line, sizeof line - 1, 0) : 0;
    json_decref(object);
    if (length == 0 || length >= sizeof line) return lk_out_of_memory();
    line[length++] = '\n';
    if (!metrics->failure.code)
        metrics->failure =
            lk_write_at(metrics->file, metrics->path.text, metrics->size, line, (int64_t)length);
    metrics->size += (int64_t)length;
    return metrics->failure;
}

lk_status lk_metrics_sync(const lk_metrics *metrics) {
    if (metrics->failure.code || fsync(metrics->file) == 0) return metrics->failure;
    return lk_fail_errno(LK_IO_FAILED, "cannot write %s", metrics->path.text);
}

void lk_metrics_close(lk_metrics *metrics) {
    if (metrics->file >= 0) close(metrics->file);
    metrics->file = -1;
}
