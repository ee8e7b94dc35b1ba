#include "report/report.h"

#include <stdio.h>

#include "commands.h"

lk_status command_report(lk_options *options) {
    if (!options->run_folder)
        return lk_fail(LK_BAD_INPUT,
                       "'lockstep report' needs RUN, the folder that train had as --save");
    lk_path page;
    LK_TRY(lk_write_report(options->run_folder, terminal_reporter(), &page));
    printf("%s\n", page.text);
    return lk_ok();
}
