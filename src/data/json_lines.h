/* One line of a JSON Lines file: a document, or a prompt with its completion. */
#ifndef LK_DATA_JSON_LINES_H
#define LK_DATA_JSON_LINES_H

#include <jansson.h>

#include "base/files.h"

/* The texts belong to `json`, which the caller releases with json_decref, also on failure. */
typedef struct lk_json_line {
    json_t *json;   /* NULL for a blank line */
    lk_blob prompt; /* its bytes are NULL for a document */
    lk_blob text;   /* the document or the completion */
} lk_json_line;

/* May overwrite the line. The caller adds file and line to a failure's message. */
lk_status lk_json_line_parse(char *line, int64_t size, lk_json_line *parsed);

/* For a file whose name does not tell. */
bool lk_starts_like_json_lines(const char *head, int64_t size);

#endif
