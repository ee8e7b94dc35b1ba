/* Takes the arguments of lockstep, and refuses what it would refuse before starting any work. */
#include <stdio.h>

#include "options/help.h"

int main(int count, char **arguments) {
    lk_command command = LK_COMMAND_TRAIN;
    lk_options options = {0};
    lk_status status = lk_command_find(count > 1 ? arguments[1] : "", &command);
    if (!status.code) status = lk_options_from_flags(command, count - 2, arguments + 2, &options);
    if (!status.code && !options.help) status = lk_options_complete(&options);
    lk_options_free(&options);
    if (status.code) fprintf(stderr, "%s\n", status.message);
    return status.code != LK_OK;
}
