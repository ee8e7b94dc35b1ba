/* Axes with round ticks. Places are percentages, so that a chart stretches with the window while
 * its text keeps its size. */
#ifndef LK_REPORT_AXIS_H
#define LK_REPORT_AXIS_H

#include <stdbool.h>
#include <stdio.h>

enum { LK_MOST_TICKS = 12 };

typedef struct lk_axis {
    double low, high; /* low < high */
    bool logarithmic;
    double ticks[LK_MOST_TICKS];
    int tick_count;
} lk_axis;

/* From `low` to a higher `high` exactly, with ticks at least `least_gap` apart. */
lk_axis lk_axis_between(double low, double high, double least_gap);

/* Around values, and ending on ticks. If allowed, it is logarithmic where the values are positive
 * and differ by so much that a straight axis would flatten the lower ones. */
lk_axis lk_axis_around(double lowest, double highest, bool may_be_logarithmic);

/* From 0 at the low end to 100 at the high one; values beyond them stay at the ends. */
double lk_axis_place(const lk_axis *axis, double value);

/* Grid lines and labels, inside an <svg>. The labels lie below it, or to its left. */
void lk_axis_draw_across(FILE *out, const lk_axis *axis, const char *unit);
void lk_axis_draw_upward(FILE *out, const lk_axis *axis);

#endif
