/* Command lines for tests of options. */
#ifndef LK_TESTS_OPTIONS_PARSING_H
#define LK_TESTS_OPTIONS_PARSING_H

#include "options/help.h"
#include "support/support.h"

/* Reads and completes "COMMAND ARGUMENT...", split at spaces. Frees what `options` held. */
lk_status parse(const char *line, lk_options *options);

void assert_refused(const char *line, const char *message);

#endif
