/* What the ranks tell the launcher that started them, and how it reads mpiexec's stderr.
 *
 * That stream is the one channel from every host. Ranks put records into it: a separator byte that
 * no printed text can hold, a kind, and a line. The launcher passes ordinary output on, and keeps
 * the records and mpiexec's own remarks, so that a failure becomes one message. */
#ifndef LK_CLI_RELAY_H
#define LK_CLI_RELAY_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

typedef enum record_kind {
    RECORD_STARTED = 'S', /* every rank has joined, and hears requests to stop */
    RECORD_RESULT = 'R',  /* the ranks agree on the outcome, and are leaving */
    RECORD_LOST = 'L',    /* this rank has lost the others, and waits to be ended */
    RECORD_WAITING = 'W'  /* where this rank was when mpiexec began to end the job */
} record_kind;

/* A rank's side. */
void tell_launcher(record_kind kind, lk_status status);

typedef struct relay {
    bool started, has_result, lost;
    lk_status outcome; /* of the first result or loss */
    lk_status waiting;
    char remarks[8192]; /* mpiexec's, cut to fit */

    char line[8192];
    size_t length;
    bool in_remark, mid_line;
} relay;

void relay_take(relay *from, const char *bytes, size_t count);

/* Passes on a line that has no end yet, such as a progress bar. */
void relay_show_open_line(relay *from);

/* Prints the remarks kept so far, and forgets them. */
void relay_show_remarks(relay *from);

/* Call at the end of the stream, before printing anything else. */
void relay_finish(relay *from);

#endif
