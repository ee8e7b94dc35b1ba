/* Libraries that are loaded when first needed, so that the program starts without them. */
#ifndef LK_BASE_SHARED_LIBRARY_H
#define LK_BASE_SHARED_LIBRARY_H

#include <stddef.h>

#include "base/status.h"

/* A function's name in the library, and the offsetof its pointer in the caller's struct. */
typedef struct lk_symbol {
    const char *name;
    size_t offset;
} lk_symbol;

/* Opens the first of `files`, which ends with NULL, that the dynamic loader finds. Then fills in
 * the struct `functions`. Messages call the library `title`. It stays loaded until the process
 * ends, since it may have started threads; loading it again is cheap. */
lk_status lk_shared_library_load(const char *title, const char *const *files,
                                 const lk_symbol *symbols, size_t symbol_count, void *functions);

#endif
