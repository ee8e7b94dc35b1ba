#include "report/axis.h"

#include <math.h>

#include "report/html.h"

enum { LABEL_DIGITS = 10 };

/* The first of 1, 2, 5, 10, 20 and so on, down into fractions, that is at least `gap`. */
static double round_gap(double gap) {
    double power = pow(10, floor(log10(gap))), leading = gap / power;
    return power * (leading <= 1 ? 1 : leading <= 2 ? 2 : leading <= 5 ? 5 : 10);
}

static lk_axis with_ticks(double low, double high, double gap) {
    lk_axis axis = {.low = low, .high = high};
    double first = ceil(low / gap - 1e-9);
    for (int i = 0; i < LK_MOST_TICKS && (first + i) * gap <= high + 1e-9 * gap; i++)
        axis.ticks[axis.tick_count++] = (first + i) * gap;
    return axis;
}

lk_axis lk_axis_between(double low, double high, double least_gap) {
    return with_ticks(low, high, round_gap(fmax((high - low) / 6, least_gap)));
}

static lk_axis logarithmic_around(double lowest, double highest) {
    double low = floor(log10(lowest)), high = ceil(log10(highest));
    double gap = ceil((high - low) / 5);
    low = floor(low / gap) * gap;
    high = ceil(high / gap) * gap;
    lk_axis axis = with_ticks(low, high, gap);
    for (int i = 0; i < axis.tick_count; i++)
        axis.ticks[i] = pow(10, axis.ticks[i]);
    axis.low = pow(10, low);
    axis.high = pow(10, high);
    axis.logarithmic = true;
    return axis;
}

lk_axis lk_axis_around(double lowest, double highest, bool may_be_logarithmic) {
    if (may_be_logarithmic && lowest > 0 && highest > 25 * lowest)
        return logarithmic_around(lowest, highest);
    double size = fmax(fabs(lowest), fabs(highest));
    /* Closer ticks would need long labels. */
    double gap = size > 0 ? round_gap(fmax((highest - lowest) / 5, size / 500)) : 1;
    double low = floor(lowest / gap + 1e-9), high = ceil(highest / gap - 1e-9);
    return with_ticks(low * gap, fmax(high, low + 1) * gap, gap);
}

double lk_axis_place(const lk_axis *axis, double value) {
    value = fmin(fmax(value, axis->low), axis->high);
    if (axis->logarithmic) return 100 * log(value / axis->low) / log(axis->high / axis->low);
    return 100 * (value - axis->low) / (axis->high - axis->low);
}

/* Beside 0.001, 0.0005 reads better than 5e-4. */
static lk_figure label_of(const lk_axis *axis, double tick) {
    if (axis->high >= 1e-3 && tick >= 1e-4 && tick < 1e-3)
        return lk_figure_format("%.*g", LABEL_DIGITS, tick);
    return lk_figure_short(tick, LABEL_DIGITS);
}

void lk_axis_draw_across(FILE *out, const lk_axis *axis, const char *unit) {
    for (int i = 0; i < axis->tick_count; i++) {
        double x = lk_axis_place(axis, axis->ticks[i]);
        fprintf(out,
                "<line class='grid' x1='%.2f%%' x2='%.2f%%' y2='100%%'/>"
                "<text class='across' x='%.2f%%' y='100%%' dy='16'>%s%s%s</text>\n",
                x, x, x, label_of(axis, axis->ticks[i]).text,
                *unit && axis->ticks[i] != 0 ? " " : "", axis->ticks[i] != 0 ? unit : "");
    }
}

void lk_axis_draw_upward(FILE *out, const lk_axis *axis) {
    for (int i = 0; i < axis->tick_count; i++) {
        double y = 100 - lk_axis_place(axis, axis->ticks[i]);
        fprintf(out,
                "<line class='grid' x2='100%%' y1='%.2f%%' y2='%.2f%%'/>"
                "<text class='upward' x='-8' y='%.2f%%' dy='4'>%s</text>\n",
                y, y, y, label_of(axis, axis->ticks[i]).text);
    }
}
