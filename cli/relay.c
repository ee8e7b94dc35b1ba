#include "relay.h"

#include <stdio.h>
#include <string.h>

enum { SEPARATOR = 0x1e };

void tell_launcher(record_kind kind, lk_status status) {
    for (char *byte = status.message; *byte; byte++)
        if (*byte == '\n' || *byte == SEPARATOR) *byte = ' ';
    fprintf(stderr, "%c%c%c%s\n", SEPARATOR, kind, '0' + status.code, status.message);
}

static void take_record(relay *from, const char *record) {
    if (strlen(record) < 3) return;
    lk_status status =
        lk_fail((lk_code)(record[2] - '0'), "%.*s", (int)strcspn(record + 3, "\n"), record + 3);
    record_kind kind = (record_kind)record[1];
    bool first = !from->has_result && !from->lost;
    if (first && (kind == RECORD_RESULT || kind == RECORD_LOST)) from->outcome = status;
    if (kind == RECORD_WAITING && !from->waiting.code) from->waiting = status;
    from->started |= kind == RECORD_STARTED;
    from->has_result |= first && kind == RECORD_RESULT;
    from->lost |= first && kind == RECORD_LOST;
}

static void show(relay *from, const char *text, size_t length) {
    if (length == 0) return;
    fwrite(text, 1, length, stderr);
    from->mid_line = text[length - 1] != '\n';
}

/* Open MPI sets its paragraphs between rules of dashes, and begins a log line with "[host". */
static void take_line(relay *from) {
    const char *line = from->line;
    bool is_rule = strstr(line, "----------------------------------------") != NULL;
    if (line[0] == SEPARATOR) {
        take_record(from, line);
    } else if (is_rule) {
        from->in_remark = !from->in_remark;
    } else if (from->in_remark || line[0] == '[') {
        size_t used = strlen(from->remarks);
        snprintf(from->remarks + used, sizeof from->remarks - used, "%s", line);
    } else if (!strstr(line, ": Forwarding signal ")) {
        show(from, line, from->length);
    }
    from->line[from->length = 0] = '\0';
}

void relay_take(relay *from, const char *bytes, size_t count) {
    for (const char *byte = bytes; byte < bytes + count; byte++) {
        if (*byte == SEPARATOR) take_line(from);
        from->line[from->length++] = *byte;
        from->line[from->length] = '\0';
        if (*byte == '\n' || from->length == sizeof from->line - 1) take_line(from);
    }
}

void relay_show_open_line(relay *from) {
    if (from->in_remark || from->line[0] == SEPARATOR || from->line[0] == '-') return;
    show(from, from->line, from->length);
    from->line[from->length = 0] = '\0';
}

static void end_line(relay *from) {
    if (from->mid_line) show(from, "\n", 1);
}

void relay_show_remarks(relay *from) {
    if (!from->remarks[0]) return;
    end_line(from);
    show(from, from->remarks, strlen(from->remarks));
    end_line(from);
    from->remarks[0] = '\0';
}

void relay_finish(relay *from) {
    take_line(from);
    end_line(from);
}
