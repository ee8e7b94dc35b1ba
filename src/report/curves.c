/* Loss, gradient norm, learning rate and throughput, step by step. */
#include <math.h>

#include "base/integers.h"
#include "report/sections.h"

enum { MOST_DOTS = 40, MOST_READINGS = 128, MOST_MEANS = 100 };

typedef struct subject {
    const char *id, *title, *unit;
    lk_series series;
    bool from_zero, noisy;
} subject;

typedef struct chart {
    FILE *out;
    const lk_history *history;
    lk_axis steps, values;
    int stride; /* bins in each point of the line of means */
} chart;

/* Of the bins from `first`, as far as there are any. */
static lk_tally tally_of(const lk_history *history, lk_series series, int first, int count) {
    lk_tally tally = {0};
    for (int i = first; i < first + count && i < history->bin_count; i++)
        lk_tally_merge(&tally, &history->bins[i].series[series]);
    return tally;
}

static double step_of_bin(const lk_history *history, int bin) {
    return (double)(history->first_step + bin * history->steps_per_bin);
}

/* Bins that share a point, so that there are at most `most` points. */
static int bins_per_point(const lk_history *history, int most) {
    return (int)lk_divide_up(history->bin_count, most);
}

static double x_of(const chart *drawn, const lk_tally *tally) {
    return lk_axis_place(&drawn->steps, tally->step_sum / tally->weight);
}

static double y_of(const chart *drawn, double value) {
    return 100 - lk_axis_place(&drawn->values, value);
}

/* Through the lowest and highest value of every bin, so that no spike is lost. */
static void draw_extremes(const chart *drawn, lk_series series) {
    char pen = 'M';
    fputs("<path class='extremes' d='", drawn->out);
    for (int i = 0; i < drawn->history->bin_count; i++) {
        const lk_tally *tally = &drawn->history->bins[i].series[series];
        if (tally->weight == 0) continue;
        fprintf(drawn->out, "%c%.2f %.1f", pen, x_of(drawn, tally), y_of(drawn, tally->lowest));
        if (tally->highest > tally->lowest)
            fprintf(drawn->out, "V%.1f", y_of(drawn, tally->highest));
        pen = 'L';
    }
    fputs("'/>\n", drawn->out);
}

/* Returns the number of points. */
static int draw_means(const chart *drawn, lk_series series) {
    int points = 0, stride = drawn->stride;
    char pen = 'M';
    fputs("<path class='means' d='", drawn->out);
    for (int i = 0; i < drawn->history->bin_count; i += stride) {
        lk_tally tally = tally_of(drawn->history, series, i, stride);
        if (tally.weight == 0 && tally.not_finite) pen = 'M';
        if (tally.weight == 0) continue;
        fprintf(drawn->out, "%c%.2f %.2f", pen, x_of(drawn, &tally),
                y_of(drawn, tally.sum / tally.weight));
        pen = 'L';
        points++;
    }
    fputs("'/>\n", drawn->out);
    return points;
}

static void draw_series(const chart *drawn, lk_series series, const char *colour) {
    FILE *out = drawn->out;
    int stride = drawn->stride;
    fprintf(out, "<g class='%s'><svg viewBox='0 0 100 100' preserveAspectRatio='none'>\n", colour);
    draw_extremes(drawn, series);
    int points = draw_means(drawn, series);
    fputs("</svg>", out);
    for (int i = 0; i < drawn->history->bin_count; i += stride) {
        lk_tally tally = tally_of(drawn->history, series, i, stride);
        if (tally.weight > 0 && points <= MOST_DOTS)
            fprintf(out, "<circle cx='%.2f%%' cy='%.2f%%' r='2.5'/>", x_of(drawn, &tally),
                    y_of(drawn, tally.sum / tally.weight));
        if (tally.not_finite)
            fprintf(out, "<text class='not-finite' x='%.2f%%' y='12'>×</text>",
                    lk_axis_place(&drawn->steps, step_of_bin(drawn->history, i)));
    }
    fputs("</g>\n", out);
}

static bool draw_resumes(const chart *drawn) {
    bool any = false;
    for (int i = 0; i < drawn->history->bin_count; i++) {
        if (!drawn->history->bins[i].resumed) continue;
        double x = lk_axis_place(&drawn->steps, step_of_bin(drawn->history, i));
        fprintf(drawn->out, "<line class='resume' x1='%.2f%%' x2='%.2f%%' y2='100%%'/>", x, x);
        any = true;
    }
    return any;
}

static void write_reading(FILE *out, const char *label, lk_tally tally) {
    if (tally.weight > 0)
        fprintf(out, " · %s%s", label, lk_figure_short(tally.sum / tally.weight, 4).text);
    if (tally.highest > tally.lowest && !*label)
        fprintf(out, " (%s to %s)", lk_figure_short(tally.lowest, 3).text,
                lk_figure_short(tally.highest, 3).text);
    if (tally.not_finite) fprintf(out, " · %s%lld not finite", label, (long long)tally.not_finite);
}

/* Columns that show their figures under the pointer. */
static void draw_readings(const chart *drawn, lk_series series) {
    const lk_history *history = drawn->history;
    int stride = bins_per_point(history, MOST_READINGS);
    for (int i = 0; i < history->bin_count; i += stride) {
        double first = step_of_bin(history, i);
        double last = fmin(step_of_bin(history, i + stride) - 1, (double)history->last_step);
        double left = lk_axis_place(&drawn->steps, first - 0.5);
        fprintf(drawn->out,
                "<g class='reading'><rect x='%.2f%%' width='%.2f%%' height='100%%'/>"
                "<text x='100%%' y='-7'>step%s %s%s%s",
                left, lk_axis_place(&drawn->steps, last + 0.5) - left, last > first ? "s" : "",
                lk_figure_whole(first).text, last > first ? "–" : "",
                last > first ? lk_figure_whole(last).text : "");
        write_reading(drawn->out, "", tally_of(history, series, i, stride));
        if (series == LK_SERIES_LOSS)
            write_reading(drawn->out, "validation ",
                          tally_of(history, LK_SERIES_VALID_LOSS, i, stride));
        fputs("</text></g>\n", drawn->out);
    }
}

static void write_legend(const chart *drawn, bool validated, bool resumed, int64_t not_finite) {
    FILE *out = drawn->out;
    double averaged = (double)(drawn->stride * drawn->history->steps_per_bin);
    fputs("<p class='legend'>", out);
    if (averaged > 1) {
        lk_html_key(out, "line faint train", "each step");
        lk_html_key(out, "line train",
                    lk_figure_format("mean of %s", lk_figure_whole(averaged).text).text);
    } else {
        lk_html_key(out, "line train", "each step");
    }
    if (validated) lk_html_key(out, "line valid", "validation");
    if (resumed) lk_html_key(out, "dashed", "resumed");
    if (not_finite)
        fprintf(out, "<span><b class='not-finite'>×</b> %s not finite</span>",
                lk_figure_whole((double)not_finite).text);
    fputs("<span class='axis-name'>step</span></p>\n", out);
}

static void write_chart(FILE *out, const lk_history *history, const subject *shown) {
    lk_tally all = history->totals[shown->series];
    bool validated = shown->series == LK_SERIES_LOSS && history->latest[LK_SERIES_VALID_LOSS].step;
    if (validated) lk_tally_merge(&all, &history->totals[LK_SERIES_VALID_LOSS]);
    if (all.weight == 0 && all.not_finite == 0) {
        lk_html_card(out, shown->id, shown->title, "No step has recorded it yet.");
        lk_html_end_card(out);
        return;
    }
    double first = (double)history->first_step - 1, last = (double)history->last_step;
    chart drawn = {out, history, lk_axis_between(first, last, 1),
                   lk_axis_around(shown->from_zero ? fmin(0, all.lowest) : all.lowest, all.highest,
                                  !shown->from_zero),
                   shown->noisy ? bins_per_point(history, MOST_MEANS) : 1};
    lk_html_card(out, shown->id, shown->title, "%s%s", shown->unit,
                 drawn.values.logarithmic ? ", on a logarithmic scale" : "");
    fprintf(out, "<div class='plot curve'><svg role='img' aria-label='%s by step'>\n",
            shown->title);
    lk_axis_draw_across(out, &drawn.steps, "");
    lk_axis_draw_upward(out, &drawn.values);
    bool resumed = draw_resumes(&drawn);
    draw_series(&drawn, shown->series, "train");
    if (validated) draw_series(&drawn, LK_SERIES_VALID_LOSS, "valid");
    draw_readings(&drawn, shown->series);
    fputs("</svg></div>\n", out);
    write_legend(&drawn, validated, resumed, all.not_finite);
    lk_html_end_card(out);
}

void lk_write_curves(FILE *out, const lk_history *history) {
    static const subject subjects[] = {
        {"loss", "Loss", "nats a token", LK_SERIES_LOSS, false, true},
        {"gradient-norm", "Gradient norm", "before clipping", LK_SERIES_GRAD_NORM, false, true},
        {"learning-rate", "Learning rate", "", LK_SERIES_LR, true, false},
        {"throughput", "Throughput", "tokens a second, on all ranks", LK_SERIES_THROUGHPUT, true,
         true}};
    for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++)
        write_chart(out, history, &subjects[i]);
}
