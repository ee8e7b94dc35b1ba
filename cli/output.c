/* A command's last words: its JSON result, or its failure and exit status. */
#include <stdio.h>

#include "commands.h"
#include "terminal.h"

lk_status print_json(json_t *value) {
    if (!value) return lk_out_of_memory();
    json_dumpf(value, stdout, 0); /* conclude() notices a failed write */
    putchar('\n');
    json_decref(value);
    return lk_ok();
}

int exit_status_of(lk_status status) {
    if (status.code == LK_OK) return 0;
    return status.code == LK_BAD_INPUT ? 2 : 1;
}

int conclude(lk_status status) {
    terminal_finish();
    if (!status.code && (fflush(stdout) != 0 || ferror(stdout)))
        status = lk_fail_errno(LK_IO_FAILED, "cannot write the result");
    if (status.code) terminal_print("lockstep: %s", status.message);
    return exit_status_of(status);
}
