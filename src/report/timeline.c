/* One step: a lane of work for each rank, and under rank 0's a row of transfers for each bucket. */
#include <math.h>
#include <string.h>

#include "report/sections.h"

enum { LANE = 18, LANE_GAP = 6, TALLEST_ROW = 9, BUCKETS_HEIGHT = 216 }; /* pixels */

typedef struct kind {
    const char *name, *colour, *label;
} kind;

static const kind kinds[] = {{"forward", "forward", "forward"},
                             {"backward", "backward", "backward"},
                             {"gradient sync", "sync", "gradient sync"},
                             {"update", "update", "update"},
                             {"gradient_reduce", "reduce", "gradients to their owners"},
                             {"gradient_gather", "gather", "gradients to all"},
                             {"weight_gather", "gather", "weights to all"},
                             {"outer_reduce", "outer", "outer step, to owners"},
                             {"outer_gather", "outer", "outer step, to all"},
                             {NULL, "small", "summary and tokens"}};
enum { KINDS = sizeof kinds / sizeof *kinds };

typedef struct timeline {
    FILE *out;
    const lk_records *records;
    lk_unit_of_measure unit; /* its size is in microseconds */
    lk_axis time;
    double buckets, row;  /* how many rows of buckets, and the height of one */
    double transfers_end; /* the height at which the other ranks' lanes begin */
    bool used[KINDS], waited;
} timeline;

static const kind *kind_of(const lk_step_event *event) {
    const kind *found = kinds;
    while (found->name && strcmp(found->name, event->name) != 0)
        found++;
    return found;
}

static lk_figure duration(double microseconds) {
    return lk_figure_seconds(microseconds / 1e6);
}

static void write_tensors_in(FILE *out, const lk_job_record *job, double bucket) {
    enum { MOST_NAMES = 6 };
    int first = 0;
    for (int end = job->tensor_count; first < end;) {
        int middle = (first + end) / 2;
        if (job->tensors[middle].last_bucket < bucket)
            first = middle + 1;
        else
            end = middle;
    }
    for (int t = first; t < job->tensor_count && job->tensors[t].first_bucket <= bucket; t++) {
        fputc('\n', out);
        lk_html_text(out, t < first + MOST_NAMES ? job->tensors[t].name : "and more");
        if (t == first + MOST_NAMES) break;
    }
}

static void write_details(const timeline *drawn, const lk_step_event *event) {
    FILE *out = drawn->out;
    fputs("<title>", out);
    lk_html_text(out, event->name);
    if (event->bucket >= 0) fprintf(out, " of bucket %.0f", event->bucket);
    fprintf(out, ": %s", duration(event->end - event->start).text);
    if (event->is_transfer) fprintf(out, ", %s sent", lk_figure_bytes(event->bytes_sent).text);
    if (event->wait > 0) fprintf(out, ", %s waited", duration(event->wait).text);
    if (event->bucket >= 0 && event->rank == 0)
        write_tensors_in(out, &drawn->records->job, event->bucket);
    fputs("</title>", out);
}

/* From `start` to the event's end, as far as that is within the step. False if none of it is. */
static bool draw_bar(const timeline *drawn, const lk_step_event *event, const char *classes,
                     double start, double top, double height) {
    if (event->end < 0 || start >= drawn->records->snapshot.microseconds) return false;
    double left = lk_axis_place(&drawn->time, start / drawn->unit.size);
    double right = lk_axis_place(&drawn->time, event->end / drawn->unit.size);
    fprintf(drawn->out, "<rect class='%s' x='%.3f%%' width='%.3f%%' y='%.1f' height='%.1f'>",
            classes, left, fmax(right - left, 0.002), top, height);
    write_details(drawn, event);
    fputs("</rect>\n", drawn->out);
    return true;
}

static void draw_label(FILE *out, const char *text, double middle) {
    fprintf(out, "<text class='upward' x='-8' y='%.1f' dy='4'>%s</text>\n", middle, text);
}

/* One rank's events. */
static void draw_lane(timeline *drawn, const lk_step_event *first, const lk_step_event *end,
                      double top) {
    draw_label(drawn->out, lk_figure_format("rank %d", first->rank).text, top + LANE / 2.0);
    for (const lk_step_event *event = first; event < end; event++)
        if (!event->is_transfer)
            drawn->used[kind_of(event) - kinds] |=
                draw_bar(drawn, event, kind_of(event)->colour, event->start, top, LANE);
    for (const lk_step_event *event = first; event < end; event++)
        if (event->wait > 0)
            drawn->waited |= draw_bar(drawn, event, "wait", event->end - event->wait, top, LANE);
}

static void draw_transfers(timeline *drawn, const lk_step_event *first, const lk_step_event *end) {
    const double top = LANE + LANE_GAP, last_row = drawn->transfers_end - LANE_GAP - TALLEST_ROW;
    for (const lk_step_event *event = first; event < end; event++)
        if (!event->is_transfer)
            draw_bar(drawn, event, lk_figure_format("behind %s", kind_of(event)->colour).text,
                     event->start, LANE, drawn->transfers_end - LANE - LANE_GAP);
    lk_axis buckets = lk_axis_between(0, fmax(1, drawn->buckets - 1), 16 / drawn->row);
    for (int i = 0; i < buckets.tick_count; i++) {
        double below_top = (buckets.ticks[i] + 0.5) * drawn->row;
        if (buckets.ticks[i] < drawn->buckets && top + below_top < last_row - 9)
            draw_label(drawn->out, lk_figure_format("bucket %.0f", buckets.ticks[i]).text,
                       top + below_top);
    }
    draw_label(drawn->out, "other", last_row + TALLEST_ROW / 2.0);
    for (const lk_step_event *event = first; event < end; event++) {
        if (!event->is_transfer) continue;
        double y = event->bucket < 0 ? last_row : top + event->bucket * drawn->row;
        double height = fmax(1, (event->bucket < 0 ? TALLEST_ROW : drawn->row) - 2);
        drawn->used[kind_of(event) - kinds] |=
            draw_bar(drawn, event, lk_figure_format("transfer %s", kind_of(event)->colour).text,
                     event->start, y, height);
        if (event->wait > 0)
            draw_bar(drawn, event, "transfer wait", event->end - event->wait, y, height);
    }
}

static const lk_step_event *end_of_rank(const lk_snapshot_record *snapshot,
                                        const lk_step_event *first) {
    const lk_step_event *end = first;
    while (end < snapshot->events + snapshot->event_count && end->rank == first->rank)
        end++;
    return end;
}

/* The first rank's time within the step: with any transfer under way, and blocked on one. */
static void begin_card(FILE *out, const lk_snapshot_record *snapshot, timeline *drawn) {
    double under_way = 0, blocked = 0, reached = 0;
    const lk_step_event *end = end_of_rank(snapshot, snapshot->events);
    for (const lk_step_event *event = snapshot->events; event < end; event++) {
        if (!event->is_transfer) continue;
        double until = fmin(event->end, snapshot->microseconds); /* transfers end in order */
        under_way += fmax(0, until - fmax(event->start, reached));
        blocked += fmax(0, until - fmax(event->end - event->wait, reached));
        reached = fmax(reached, until);
        drawn->buckets = fmax(drawn->buckets, event->bucket + 1);
    }
    lk_figure title = lk_figure_format("Step %s, as it ran", lk_figure_whole(snapshot->step).text);
    const char *extent =
        snapshot->whole ? "It took" : "It had more events than are kept; this is its first";
    if (drawn->buckets == 0)
        lk_html_card(out, "timeline", title.text, "%s %s. No bucket left the rank.", extent,
                     duration(snapshot->microseconds).text);
    else
        lk_html_card(out, "timeline", title.text,
                     "%s %s. Rank 0 had transfers under way for %s: work hid %s of that, and it "
                     "waited %s.",
                     extent, duration(snapshot->microseconds).text, duration(under_way).text,
                     lk_figure_share(under_way - blocked, under_way).text, duration(blocked).text);
}

static void draw(timeline *drawn) {
    const lk_snapshot_record *snapshot = &drawn->records->snapshot;
    const lk_step_event *events = snapshot->events, *end = events + snapshot->event_count;
    const lk_step_event *others = end_of_rank(snapshot, events);
    drawn->row = fmin(TALLEST_ROW, BUCKETS_HEIGHT / fmax(1, drawn->buckets));
    drawn->transfers_end = LANE + LANE_GAP;
    if (drawn->buckets > 0)
        drawn->transfers_end += drawn->buckets * drawn->row + 2 * LANE_GAP + TALLEST_ROW + 4;
    double height = drawn->transfers_end;
    for (const lk_step_event *first = others; first < end; first = end_of_rank(snapshot, first))
        height += LANE + LANE_GAP;
    fprintf(drawn->out,
            "<div class='plot'><svg height='%.0f' role='img' "
            "aria-label='Work and transfers over the time of one step'>\n",
            height - LANE_GAP);
    lk_axis_draw_across(drawn->out, &drawn->time, drawn->unit.name);
    if (drawn->buckets > 0) draw_transfers(drawn, events, others);
    draw_lane(drawn, events, others, 0);
    double top = drawn->transfers_end;
    for (const lk_step_event *first = others; first < end; first = end_of_rank(snapshot, first)) {
        draw_lane(drawn, first, end_of_rank(snapshot, first), top);
        top += LANE + LANE_GAP;
    }
    fputs("</svg></div>\n", drawn->out);
}

void lk_write_timeline(FILE *out, const lk_records *records) {
    const lk_snapshot_record *snapshot = &records->snapshot;
    if (snapshot->step == 0) {
        lk_html_card(out, "timeline", "One step, as it ran",
                     records->job.world ? "It is recorded once the job has taken a step."
                                        : LK_NOT_RECORDED);
        lk_html_end_card(out);
        return;
    }
    timeline drawn = {out, records, .unit = lk_time_unit(snapshot->microseconds / 1e6)};
    drawn.unit.size *= 1e6;
    drawn.time = lk_axis_between(0, snapshot->microseconds / drawn.unit.size, 0);
    begin_card(out, snapshot, &drawn);
    if (records->job.on_gpu)
        fputs("<p class='about'>Work is timed as the host queued it; the GPU does it later.</p>",
              out);
    draw(&drawn);
    fputs("<p class='legend'>", out);
    for (int k = 0; k < KINDS; k++)
        if (drawn.used[k]) lk_html_key(out, kinds[k].colour, kinds[k].label);
    if (drawn.waited) lk_html_key(out, "wait", "waiting");
    fputs("</p>\n", out);
    lk_html_end_card(out);
}
