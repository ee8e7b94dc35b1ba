/* From the paths that a user gave to a list of files, each of a known format. */
#ifndef LK_DATA_INPUTS_H
#define LK_DATA_INPUTS_H

#include <time.h>

#include "base/files.h"

typedef enum lk_format {
    LK_FORMAT_TEXT,
    LK_FORMAT_JSON_LINES,
    LK_FORMAT_NPY,
    LK_FORMAT_MEGATRON, /* the path is the .bin; its .idx lies beside it */
    LK_FORMAT_LLMC
} lk_format;

typedef struct lk_input {
    const char *path;
    lk_format format;
    int64_t size;
    struct timespec modified;
} lk_input;

/* At least one file; all of them text or all of them tokens. */
typedef struct lk_inputs {
    const lk_input *files;
    int count;
    int64_t bytes;
    bool tokens;
    bool one_file;    /* named by itself, not found in a folder */
    const char *name; /* of them all, for messages */
} lk_inputs;

/* The list lives in `arena`. Formats that cannot be read are refused by name. */
lk_status lk_list_inputs(const char *const *paths, int path_count, const lk_reporter *reporter,
                         lk_arena *arena, lk_inputs *inputs);

/* Refuses files that were written to since they were listed. */
lk_status lk_check_inputs_unchanged(const lk_inputs *inputs);

/* The path with its last four characters, such as ".bin", replaced by `extension`. */
lk_path lk_megatron_sibling(const char *path, const char *extension);

#endif
