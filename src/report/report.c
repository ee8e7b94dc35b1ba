#include "report/report.h"

#include <stdlib.h>
#include <time.h>

#include "report/sections.h"

static const unsigned char style[] = {
#include "style.css.inc"
};

static void write_head(FILE *out, const lk_records *records) {
    fputs("<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
          "<meta http-equiv='Content-Security-Policy' "
          "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
          "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
          "<link rel='icon' href='data:,'><title>",
          out);
    lk_html_text(out, records->name);
    fputs(" · Lockstep</title>\n<style>\n", out);
    fwrite(style, 1, sizeof style, out);
    fputs("</style></head>\n", out);
}

static void write_recipe(FILE *out, const char *recipe) {
    fputs("<section id='recipe'><details><summary>The recipe</summary><pre>", out);
    lk_html_text(out, recipe);
    fputs("</pre></details></section>\n", out);
}

static void write_footer(FILE *out) {
    time_t now = time(NULL);
    struct tm parts;
    char date[40] = "";
    if (gmtime_r(&now, &parts)) strftime(date, sizeof date, "%Y-%m-%d at %H:%M:%S UTC", &parts);
    fprintf(out,
            "<footer>The run as it was on %s. <code>lockstep report</code> writes this page anew. "
            "Lockstep " LK_VERSION "</footer>\n",
            date);
}

void lk_write_page(FILE *out, const lk_records *records) {
    write_head(out, records);
    fputs("<body>\n", out);
    lk_write_headline(out, records);
    fputs("<main>\n", out);
    lk_write_curves(out, &records->history);
    lk_write_timeline(out, records);
    lk_write_memory(out, records);
    lk_write_ownership(out, &records->job);
    if (records->recipe) write_recipe(out, records->recipe);
    fputs("</main>\n", out);
    write_footer(out);
    fputs("</body></html>\n", out);
}

static lk_status save_page(const char *path, const lk_records *records) {
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&bytes, &size);
    if (!out) return lk_out_of_memory();
    lk_write_page(out, records);
    bool whole = !ferror(out);
    lk_status status =
        fclose(out) == 0 && whole ? lk_write_file(path, bytes, (int64_t)size) : lk_out_of_memory();
    free(bytes);
    return status;
}

lk_status lk_write_report(const char *run, const lk_reporter *reporter, lk_path *page) {
    *page = lk_path_join(run, "report.html");
    lk_records *records;
    lk_status status = lk_records_read(run, &records);
    for (int i = 0; !status.code && i < records->warning_count; i++)
        lk_note(reporter, "warning: left out of the report: %s", records->warnings[i]);
    if (!status.code) status = save_page(page->text, records);
    lk_records_free(records);
    return status;
}
