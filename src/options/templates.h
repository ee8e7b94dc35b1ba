/* The parts of the man page and of the bash completion that come from the table of options. The
 * rest of each is a template in packaging/. */
#ifndef LK_OPTIONS_TEMPLATES_H
#define LK_OPTIONS_TEMPLATES_H

#include <stdio.h>

/* In roff, for the man macros. */
void lk_write_man_commands(FILE *out);
void lk_write_man_options(FILE *out);

/* The branches of a `case` over commands, which set `options` and `operand`. */
void lk_write_completion_commands(FILE *out);
/* The branches of a `case` over options, which set `value`, `words` and `several`. */
void lk_write_completion_values(FILE *out);
/* With spaces between them. */
void lk_write_command_names(FILE *out);

#endif
