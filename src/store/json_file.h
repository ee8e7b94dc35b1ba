/* The small JSON files of a model folder, each of which holds one object. */
#ifndef LK_STORE_JSON_FILE_H
#define LK_STORE_JSON_FILE_H

#include "base/json.h"

/* The index of a model with 100,000 tensors fits. Jansson limits nesting to 2,048 levels. */
enum { LK_MAX_JSON_FILE = 16 << 20 };

/* The caller calls json_decref. NULL on failure. */
lk_status lk_read_json_object(const char *path, json_t **object);

/* The member, or NULL if it is absent or null. `object` may be NULL. */
const json_t *lk_json_member(const json_t *object, const char *key);

#endif
