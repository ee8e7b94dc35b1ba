#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static lk_status compose(lk_code code, const char *cause, const char *format, va_list arguments) {
    lk_status status = {.code = code};
    int room = (int)sizeof status.message;
    int length = vsnprintf(status.message, (size_t)room, format, arguments);
    if (cause && length >= 0 && length < room)
        snprintf(status.message + length, (size_t)(room - length), ": %s", cause);
    return status;
}

lk_status lk_ok(void) {
    lk_status status; /* not cleared whole: this is on every hot path */
    status.code = LK_OK;
    status.message[0] = '\0';
    return status;
}

lk_status lk_fail(lk_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    lk_status status = compose(code, NULL, format, arguments);
    va_end(arguments);
    return status;
}

lk_status lk_fail_errno(lk_code code, const char *format, ...) {
    const char *cause = strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    lk_status status = compose(code, cause, format, arguments);
    va_end(arguments);
    return status;
}

lk_status lk_explain(lk_status status, const char *format, ...) {
    if (status.code == LK_OK) return status;
    va_list arguments;
    va_start(arguments, format);
    lk_status explained = compose(status.code, status.message, format, arguments);
    va_end(arguments);
    return explained;
}

void lk_note(const lk_reporter *reporter, const char *format, ...) {
    if (!reporter || !reporter->note) return;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    reporter->note(reporter->context, text);
}

void lk_progress(const lk_reporter *reporter, const char *task, long long done, long long total) {
    if (reporter && reporter->progress) reporter->progress(reporter->context, task, done, total);
}
