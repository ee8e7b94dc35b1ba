/* Host allocations that share one lifetime. A zeroed lk_arena is empty and ready to use.
 * Every function returns NULL when memory runs out or a size overflows. */
#ifndef LK_BASE_ARENA_H
#define LK_BASE_ARENA_H

#include <stddef.h>
#include <stdint.h>

typedef struct lk_arena {
    struct lk_arena_block *newest;
} lk_arena;

/* Zeroed, and aligned for any type. */
void *lk_arena_allocate(lk_arena *arena, int64_t count, size_t size);
void *lk_arena_copy(lk_arena *arena, const void *items, int64_t count, size_t size);
__attribute__((format(printf, 2, 3))) char *lk_arena_format(lk_arena *arena, const char *format,
                                                            ...);
/* Frees everything and leaves the arena empty. */
void lk_arena_free(lk_arena *arena);

#endif
