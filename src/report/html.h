/* Text and figures for the page. Whatever a user or a file named goes through lk_html_text. */
#ifndef LK_REPORT_HTML_H
#define LK_REPORT_HTML_H

#include <stdio.h>

/* Safe between tags and within quotes. Bytes that are not UTF-8, and control characters other than
 * tab and line feed, become U+FFFD. */
void lk_html_text(FILE *out, const char *text);

/* A card is a title, a line below it that `format` makes, and what follows until its end. */
__attribute__((format(printf, 4, 5))) void lk_html_card(FILE *out, const char *id,
                                                        const char *title, const char *format, ...);
void lk_html_end_card(FILE *out);

/* An entry of a legend, in the colour of a class of style.css. */
void lk_html_key(FILE *out, const char *colour, const char *label);

/* Held by value, and safe in the page as it is. */
typedef struct lk_figure {
    char text[96];
} lk_figure;

__attribute__((format(printf, 1, 2))) lk_figure lk_figure_format(const char *format, ...);

lk_figure lk_figure_whole(double value);              /* 1,234,567 */
lk_figure lk_figure_short(double value, int digits);  /* 0.25, 3e-5, 1.23M, or "not finite" */
lk_figure lk_figure_bytes(double bytes);              /* 1.23 MiB */
lk_figure lk_figure_seconds(double seconds);          /* 12.3 ms, 2 h 5 min */
lk_figure lk_figure_share(double part, double whole); /* 4.2% */

typedef struct lk_unit_of_measure {
    const char *name;
    double size;
} lk_unit_of_measure;

/* The largest unit of which there is at least one. Times stop at seconds. */
lk_unit_of_measure lk_byte_unit(double bytes);
lk_unit_of_measure lk_time_unit(double seconds);

static inline const char *lk_plural(double count) {
    return count == 1 ? "" : "s";
}

#endif
