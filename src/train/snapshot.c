#include "train/snapshot.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/integers.h"

typedef struct rank_state {
    int64_t peak_bytes, event_count;
    double now; /* about the same moment on all ranks, each by its own clock */
} rank_state;

typedef struct snapshot {
    const lk_job *job;
    const lk_step_trace *own;
    rank_state *ranks;        /* [world] */
    lk_trace_event *received; /* rank 0's, as is `text` */
    FILE *text;
} snapshot;

/* Not getrusage, whose peak starts from the parent's. */
int64_t lk_peak_resident_bytes(void) {
    FILE *status = fopen("/proc/self/status", "re");
    int64_t kibibytes = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0) kibibytes = strtoll(line + 6, NULL, 10);
    if (status) fclose(status);
    return kibibytes * 1024;
}

bool lk_snapshot_is_due(int64_t steps_taken) {
    while (steps_taken >= 10 && steps_taken % 10 == 0)
        steps_taken /= 10;
    return steps_taken == 1;
}

static long long microseconds(double seconds) {
    return llround(seconds * 1e6);
}

/* The JSON is printed, because as a tree of Jansson's it would add to the peak that it reports. */
static void write_head(const snapshot *taken) {
    const lk_step_trace *own = taken->own;
    fprintf(taken->text,
            "{\"step\":%" PRId64 ",\"microseconds\":%lld,\"whole\":%s,\n\"peak_rss_bytes\":[",
            own->step, microseconds(own->ended - own->began), own->whole ? "true" : "false");
    for (int rank = 0; rank < lk_comm_world_size(taken->job->comm); rank++)
        fprintf(taken->text, "%s%" PRId64, rank ? "," : "", taken->ranks[rank].peak_bytes);
    fputs("],\n\"events\":[", taken->text);
}

static void write_events(const snapshot *taken, int rank, const lk_trace_event *events) {
    const rank_state *state = &taken->ranks[rank];
    double ahead = lk_job_shares_host(taken->job, rank) ? 0 : state->now - taken->ranks[0].now;
    double origin = taken->own->began + ahead;
    for (int64_t i = 0; i < state->event_count; i++) {
        const lk_ledger_entry *entry = &events[i].entry;
        fprintf(taken->text, "%s\n{\"rank\":%d,\"name\":\"%s\",\"start\":%lld,\"end\":%lld",
                rank || i ? "," : "", rank, lk_trace_event_name(&events[i]),
                microseconds(entry->start - origin), microseconds(entry->end - origin));
        if (!events[i].span)
            fprintf(taken->text, ",\"wait\":%lld,\"bucket\":%" PRId64 ",\"bytes_sent\":%" PRId64,
                    microseconds(entry->waited), entry->bucket, entry->bytes_sent);
        fputc('}', taken->text);
    }
}

static void collect(const snapshot *taken) {
    lk_comm *comm = taken->job->comm;
    int world = lk_comm_world_size(comm), self = lk_comm_rank(comm);
    taken->ranks[self].now = lk_clock_seconds();
    taken->ranks[self].event_count = taken->own->count;
    taken->ranks[self].peak_bytes = lk_peak_resident_bytes();
    lk_coll_all_gather(comm, LK_PURPOSE_CONTROL, taken->ranks, sizeof *taken->ranks);
    if (taken->text) {
        write_head(taken);
        write_events(taken, 0, taken->own->events);
    }
    int64_t shown = lk_min(world, LK_SNAPSHOT_RANKS);
    for (int64_t k = 1; k < shown; k++) {
        int rank = (int)(k * (world - 1) / (shown - 1)); /* spread out, so as to meet more hosts */
        lk_segment all = {rank, 0,
                          taken->ranks[rank].event_count * (int64_t)sizeof(lk_trace_event)};
        lk_comm_wait(comm, lk_coll_from_owners(comm, lk_plain_label(LK_PURPOSE_CONTROL),
                                               (lk_segments){.items = &all, .count = 1}, 1,
                                               taken->own->events, taken->received));
        if (taken->text && !lk_comm_failed(comm)) write_events(taken, rank, taken->received);
    }
    if (taken->text) fputs("\n]}\n", taken->text);
}

lk_status lk_take_snapshot(const lk_job *job, const lk_trace *trace) {
    snapshot taken = {.job = job, .own = lk_trace_latest_step(trace)};
    if (taken.own->step == 0) return lk_ok();
    char *bytes = NULL;
    size_t size = 0;
    taken.ranks = calloc((size_t)lk_comm_world_size(job->comm), sizeof *taken.ranks);
    if (lk_job_leads(job)) taken.received = malloc(sizeof taken.own->events);
    if (taken.received) taken.text = open_memstream(&bytes, &size);
    bool ready = taken.ranks && (taken.text || !lk_job_leads(job));
    /* The step's last transfers end before this does, and all ranks leave it together. */
    lk_status status = lk_coll_agree(job->comm, ready ? lk_ok() : lk_out_of_memory());
    if (ready && !status.code) {
        collect(&taken);
        status = lk_comm_status(job->comm);
    }
    if (taken.text && fclose(taken.text) == 0 && !status.code) {
        lk_path path = lk_path_join(job->options->save, LK_SNAPSHOT_FILE);
        lk_status written = lk_write_file(path.text, bytes, (int64_t)size);
        if (written.code) lk_note(job->reporter, "warning: %s", written.message);
    }
    free(bytes);
    free(taken.received);
    free(taken.ranks);
    return status;
}
