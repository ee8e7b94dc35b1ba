#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One block per allocation, so that sanitizers see every overrun. */
struct lk_arena_block {
    struct lk_arena_block *older;
    max_align_t bytes[];
};

void *lk_arena_allocate(lk_arena *arena, int64_t count, size_t size) {
    if (count < 0 || (size > 0 && (uint64_t)count > (SIZE_MAX / 2) / size)) return NULL;
    struct lk_arena_block *block = calloc(1, sizeof *block + (size_t)count * size);
    if (!block) return NULL;
    block->older = arena->newest;
    arena->newest = block;
    return block->bytes;
}

void *lk_arena_copy(lk_arena *arena, const void *items, int64_t count, size_t size) {
    void *copy = lk_arena_allocate(arena, count, size);
    if (copy && count > 0) memcpy(copy, items, (size_t)count * size);
    return copy;
}

char *lk_arena_format(lk_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : lk_arena_allocate(arena, (int64_t)length + 1, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void lk_arena_free(lk_arena *arena) {
    while (arena->newest) {
        struct lk_arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
