/* Numbers, text and axes, as the page shows them. */
#include "support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "report/axis.h"
#include "report/html.h"

static void figures_read_as_people_write_them(void **state) {
    (void)state;
    const struct {
        lk_figure made;
        const char *expected;
    } cases[] = {
        {lk_figure_whole(1234567), "1,234,567"},   {lk_figure_whole(999), "999"},
        {lk_figure_short(2.34567, 4), "2.346"},    {lk_figure_short(1234, 3), "1.23k"},
        {lk_figure_short(12345, 3), "12.3k"},      {lk_figure_short(999999, 3), "1M"},
        {lk_figure_short(7e9, 3), "7B"},           {lk_figure_short(2.5e-5, 10), "2.5e-5"},
        {lk_figure_short(3 * 0.1, 10), "0.3"},     {lk_figure_short(-1e30, 3), "-1e30"},
        {lk_figure_short(NAN, 3), "not finite"},   {lk_figure_bytes(1536), "1.5 KiB"},
        {lk_figure_bytes(1023 << 20), "1023 MiB"}, {lk_figure_seconds(0.01234), "12.3 ms"},
        {lk_figure_seconds(7199), "2 h 0 min"},    {lk_figure_seconds(3 * 86400), "3 days"},
        {lk_figure_share(1, 24), "4.2%"},          {lk_figure_share(0, 0), "0%"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_string_equal(cases[i].made.text, cases[i].expected);
}

static void text_stays_text(void **state) {
    (void)state;
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    lk_html_text(out, "<a b='c' d=\"&\">é\t\x1b\xff\xc3");
    fclose(out);
    assert_string_equal(text,
                        "&#60;a b=&#39;c&#39; d=&#34;&#38;&#34;&#62;é\t&#xFFFD;&#xFFFD;&#xFFFD;");
    free(text);
}

static void an_axis_holds_its_values_and_has_ticks_that_differ(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 5000; i++) {
        double size = pow(10, (double)(lk_random_bits(i, 0) % 20000) / 100 - 100);
        double spread = i % 7 ? pow(10, (double)(lk_random_bits(i, 1) % 3000) / 100 - 18) : 0;
        double lowest = i % 5 ? size : i % 2 ? -size : 0, highest = lowest + size * spread;
        lk_axis axis = lk_axis_around(lowest, highest, i % 3);
        assert_true(axis.low < axis.high);
        assert_true(axis.low <= lowest + 1e-8 * (axis.high - axis.low));
        assert_true(axis.high >= highest - 1e-8 * (axis.high - axis.low));
        assert_in_range(axis.tick_count, 2, 8);
        for (int t = 1; t < axis.tick_count; t++) {
            assert_true(lk_axis_place(&axis, axis.ticks[t]) >
                        lk_axis_place(&axis, axis.ticks[t - 1]) + 10);
            assert_true(strlen(lk_figure_short(axis.ticks[t], 10).text) <= 11);
        }
    }
    lk_axis wide = lk_axis_around(0.2, 900, true);
    assert_near(lk_axis_place(&wide, 10), 50, 1e-9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_read_as_people_write_them),
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(an_axis_holds_its_values_and_has_ticks_that_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
