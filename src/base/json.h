/* Jansson values as files. */
#ifndef LK_BASE_JSON_H
#define LK_BASE_JSON_H

#include <jansson.h>

#include "base/files.h"

/* Indented text that ends in a newline and lives in `arena`. A NULL `value`, which is how Jansson
 * reports that it could not build one, is an error. */
lk_status lk_json_to_blob(lk_arena *arena, const json_t *value, const char *name, lk_blob *blob);

/* JSON has no NaN or infinity; they become null. */
json_t *lk_json_number(double value);

#endif
