/* The block of threads that is running. Only one of its threads runs at any moment. */
#ifndef LK_TESTS_EMULATION_BLOCK_H
#define LK_TESTS_EMULATION_BLOCK_H

#include <emulated_kernels.h>

#include "runtime.h"

enum { WARP = 32, MOST_THREADS = 1024, MOST_WARPS = MOST_THREADS / WARP };

typedef struct span {
    uintptr_t begin, bytes;
} span;

static inline bool holds(span outer, const void *address, size_t bytes) {
    uintptr_t offset = (uintptr_t)address - outer.begin;
    return offset < outer.bytes && bytes <= outer.bytes - offset;
}

/* threads.c */
typedef struct running_block {
    bool active;
    int thread;
    span stacks, parameters;
    /* The clock ticks at each barrier. What came before a barrier's time is visible after it. */
    uint32_t clock, began, block_barrier, warp_barriers[MOST_WARPS];
} running_block;

extern __attribute__((visibility("hidden"))) running_block block;

/* Returns when the whole warp has come. The last lane calls `combine` on all lanes' data. */
void meet_warp(unsigned mask, int line, void *mine, void (*combine)(void *const lanes[WARP]));
/* A fault, with the thread and block that made it. */
__attribute__((noreturn, format(printf, 1, 2))) void thread_fault(const char *format, ...);

/* accesses.c */
typedef enum access_kind { READING, WRITING, ATOMIC } access_kind;

/* Checks the running thread's access, made by the code before `caller`. */
void check_access(const void *address, size_t bytes, access_kind kind, const void *caller);
bool is_shared(const void *address);
/* Before each kernel, since allocations may have changed. */
void prepare_access_checks(void);

/* instructions.c */
void drop_unfinished_copies(void);

#endif
