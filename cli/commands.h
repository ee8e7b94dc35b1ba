/* The commands. Each gets its options as the flags gave them, and main reports its status. */
#ifndef LK_CLI_COMMANDS_H
#define LK_CLI_COMMANDS_H

#include "options/options.h"

/* Notes and progress for a person, on stderr. */
const lk_reporter *terminal_reporter(void);

/* The cores that this process may use, by its affinity and its cgroup's quota. */
int usable_cores(void);

/* These two run in one process, and their options are already complete. */
lk_status command_generate(lk_options *options);
lk_status command_tokenize(lk_options *options);

#endif
