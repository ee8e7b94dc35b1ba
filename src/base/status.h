/* Making statuses and passing them up. */
#ifndef LK_BASE_STATUS_H
#define LK_BASE_STATUS_H

#include "lockstep/status.h"

lk_status lk_ok(void);

__attribute__((format(printf, 2, 3))) lk_status lk_fail(lk_code code, const char *format, ...);

/* "<text>: <description of errno>", for a system call that has just failed. */
__attribute__((format(printf, 2, 3))) lk_status lk_fail_errno(lk_code code, const char *format,
                                                              ...);

/* Puts "<text>: " before the message of a failure; success passes through. */
__attribute__((format(printf, 2, 3))) lk_status lk_explain(lk_status status, const char *format,
                                                           ...);

/* Inline, so that static analysis sees that it is a failure. */
static inline lk_status lk_out_of_memory(void) {
    lk_status status = {LK_NO_MEMORY, "out of memory"};
    return status;
}

/* Returns a failure to the caller. Only for functions that have nothing to clean up. */
#define LK_TRY(call)                                                                               \
    do {                                                                                           \
        lk_status tried = (call);                                                                  \
        if (tried.code != LK_OK) return tried;                                                     \
    } while (0)

/* Where a long job reports to. The library never prints; cli/ connects these. Both may be NULL. */
typedef struct lk_reporter {
    void *context;
    void (*note)(void *context, const char *text);
    /* Called often, from the calling thread. `total` is 0 when unknown. */
    void (*progress)(void *context, const char *task, long long done, long long total);
} lk_reporter;

/* Both accept a NULL reporter. */
__attribute__((format(printf, 2, 3))) void lk_note(const lk_reporter *reporter, const char *format,
                                                   ...);
void lk_progress(const lk_reporter *reporter, const char *task, long long done, long long total);

#endif
