#include "parsing.h"

#include <string.h>

lk_status parse(const char *line, lk_options *options) {
    lk_options_free(options);
    lk_path copy = lk_path_format("%s", line);
    char *rest = copy.text, *arguments[64];
    lk_command command;
    LK_TRY(lk_command_find(strsep(&rest, " "), &command));
    int count = 0;
    while (rest)
        arguments[count++] = strsep(&rest, " ");
    LK_TRY(lk_options_from_flags(command, count, arguments, options));
    return options->help ? lk_ok() : lk_options_complete(options);
}

void assert_refused(const char *line, const char *message) {
    lk_options options = {0};
    lk_status status = parse(line, &options);
    lk_options_free(&options);
    assert_fails(status, LK_BAD_INPUT, message);
}
