#include "report/html.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

void lk_html_text(FILE *out, const char *text) {
    for (size_t left = strlen(text); left > 0;) {
        int32_t code = -1;
        ssize_t size = utf8proc_iterate((const uint8_t *)text, (ssize_t)left, &code);
        bool is_control = utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
        if (size <= 0 || (is_control && code != '\n' && code != '\t'))
            fputs("&#xFFFD;", out);
        else if (size == 1 && strchr("&<>\"'", code))
            fprintf(out, "&#%d;", code);
        else
            fwrite(text, 1, (size_t)size, out);
        size = size > 0 ? size : 1;
        text += size;
        left -= (size_t)size;
    }
}

void lk_html_card(FILE *out, const char *id, const char *title, const char *format, ...) {
    fprintf(out, "<section id='%s'><h2>%s</h2><p class='about'>", id, title);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fputs("</p>\n", out);
}

void lk_html_end_card(FILE *out) {
    fputs("</section>\n", out);
}

void lk_html_key(FILE *out, const char *colour, const char *label) {
    fprintf(out, "<span><i class='%s'></i>%s</span>", colour, label);
}

lk_figure lk_figure_format(const char *format, ...) {
    lk_figure figure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(figure.text, sizeof figure.text, format, arguments);
    va_end(arguments);
    return figure;
}

lk_figure lk_figure_whole(double value) {
    if (!(value >= 0 && value < 1e18)) return lk_figure_short(value, 3);
    lk_figure digits = lk_figure_format("%.0f", value), grouped = {""};
    char *next = grouped.text;
    for (size_t i = 0, count = strlen(digits.text); i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0) *next++ = ',';
        *next++ = digits.text[i];
    }
    return grouped;
}

/* As %g, but with no exponent for a large number. */
static lk_figure plain(double value, int digits) {
    lk_figure rounded = lk_figure_format("%.*g", digits, value);
    return strchr(rounded.text, 'e') ? lk_figure_format("%.0f", value) : rounded;
}

lk_figure lk_figure_short(double value, int digits) {
    static const lk_unit_of_measure units[] = {{"T", 1e12}, {"B", 1e9}, {"M", 1e6}, {"k", 1e3}};
    if (!isfinite(value)) return lk_figure_format("not finite");
    if (value == 0) return lk_figure_format("0");
    lk_figure scientific = lk_figure_format("%.*e", digits - 1, value);
    double size = fabs(strtod(scientific.text, NULL));
    if (size < 1e-3 || size >= 1e15) {
        char *exponent = strchr(scientific.text, 'e');
        *exponent++ = '\0';
        return lk_figure_format("%.*ge%ld", digits, strtod(scientific.text, NULL),
                                strtol(exponent, NULL, 10));
    }
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (size >= units[i].size)
            return lk_figure_format("%s%s", plain(value / units[i].size, digits).text,
                                    units[i].name);
    return plain(value, digits);
}

lk_unit_of_measure lk_byte_unit(double bytes) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int power = 0;
    while (power < 4 && bytes >= ldexp(1, 10 * power + 10))
        power++;
    return (lk_unit_of_measure){names[power], ldexp(1, 10 * power)};
}

lk_unit_of_measure lk_time_unit(double seconds) {
    if (seconds >= 1) return (lk_unit_of_measure){"s", 1};
    return seconds >= 1e-3 ? (lk_unit_of_measure){"ms", 1e-3} : (lk_unit_of_measure){"µs", 1e-6};
}

static lk_figure in_unit(double value, lk_unit_of_measure unit) {
    return lk_figure_format("%s %s", plain(value / unit.size, 3).text, unit.name);
}

lk_figure lk_figure_bytes(double bytes) {
    return in_unit(bytes, lk_byte_unit(bytes));
}

lk_figure lk_figure_seconds(double seconds) {
    if (seconds < 120) return in_unit(seconds, lk_time_unit(seconds));
    double minutes = round(seconds / 60);
    if (minutes < 60) return lk_figure_format("%.0f min", minutes);
    if (minutes >= 48 * 60) return in_unit(minutes, (lk_unit_of_measure){"days", 24 * 60});
    return lk_figure_format("%.0f h %.0f min", floor(minutes / 60), fmod(minutes, 60));
}

lk_figure lk_figure_share(double part, double whole) {
    double percent = whole > 0 ? fmin(100 * part / whole, 1e9) : 0;
    return lk_figure_format("%.*f%%", percent > 0 && percent < 9.95, percent);
}
