#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

lk_status lk_json_to_blob(lk_arena *arena, const json_t *value, const char *name, lk_blob *blob) {
    char *dumped = value ? json_dumps(value, JSON_INDENT(2)) : NULL;
    char *text = dumped ? lk_arena_format(arena, "%s\n", dumped) : NULL;
    free(dumped);
    if (!text)
        return lk_fail(LK_NO_MEMORY, "cannot make %s: out of memory, or a name is not UTF-8", name);
    *blob = (lk_blob){name, text, (int64_t)strlen(text)};
    return lk_ok();
}

json_t *lk_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}
