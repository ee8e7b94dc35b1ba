/* fill_template TEMPLATE OUTPUT: copies a template, with what each @MARK@ stands for. */
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "options/templates.h"

static void write_version(FILE *out) {
    fputs(LK_VERSION, out);
}

static const struct mark {
    const char *name;
    void (*write)(FILE *out);
} marks[] = {{"@VERSION@", write_version},
             {"@COMMAND_NAMES@", lk_write_command_names},
             {"@MAN_COMMANDS@\n", lk_write_man_commands},
             {"@MAN_OPTIONS@\n", lk_write_man_options},
             {"  # @COMPLETION_COMMANDS@\n", lk_write_completion_commands},
             {"  # @COMPLETION_VALUES@\n", lk_write_completion_values},
             {NULL, NULL}};

static lk_status fill(const char *text, const char *path) {
    FILE *out = fopen(path, "we");
    if (!out) return lk_fail_errno(LK_IO_FAILED, "cannot create %s", path);
    while (*text) {
        const struct mark *mark = marks;
        while (mark->name && strncmp(text, mark->name, strlen(mark->name)) != 0)
            mark++;
        if (mark->name) {
            mark->write(out);
            text += strlen(mark->name);
        } else {
            fputc(*text++, out);
        }
    }
    bool failed = ferror(out) != 0;
    failed |= fclose(out) != 0;
    return failed ? lk_fail_errno(LK_IO_FAILED, "cannot write %s", path) : lk_ok();
}

int main(int count, char **arguments) {
    if (count != 3) return fputs("usage: fill_template TEMPLATE OUTPUT\n", stderr), 2;
    lk_arena arena = {0};
    lk_blob template;
    lk_status status = lk_read_file(&arena, arguments[1], 1 << 20, &template);
    if (!status.code) status = fill(template.bytes, arguments[2]);
    if (status.code) fprintf(stderr, "%s\n", status.message);
    lk_arena_free(&arena);
    return status.code != LK_OK;
}
