/* A small file held in memory, such as a tokenizer's or a config. It owns nothing. */
#ifndef LOCKSTEP_BLOB_H
#define LOCKSTEP_BLOB_H

#include <stdint.h>

typedef struct lk_blob {
    const char *name;
    const char *bytes;
    int64_t size;
} lk_blob;

#endif
