/* Kernel launches. Blocks run one after another, and a block's threads are fibers.
 *
 * A thread runs until it ends or must wait, and a warp as far as it can before the next one starts.
 * The late schedule takes blocks, warps and lanes in rising order and the early one in falling
 * order, so a result that depends on the order differs between the two. */
#undef _FORTIFY_SOURCE /* its longjmp refuses to change stacks */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "block.h"

enum { STACK_BYTES = 128 << 10, GUARD_BYTES = 64 << 10, NOBODY = -1 };

typedef struct launch {
    emulated_triple grid, size;
    void (*body)(const void *closure);
    size_t bytes;
    _Alignas(16) char closure[];
} launch;

/* makecontext gives a fiber its stack. After that _longjmp switches, without a system call. */
typedef struct fiber {
    jmp_buf place;
    struct fiber *next_idle;
} fiber;

typedef struct meeting {
    int arrived, line;
} meeting;

running_block block;
emulated_triple blockDim, gridDim;

static const launch *kernel;
static emulated_triple block_index;
static int thread_count, unfinished;
static bool falling;
static uint32_t ready[MOST_WARPS]; /* a bit per lane */
static fiber *fiber_of[MOST_THREADS], *idle_fibers, host;
static meeting block_meeting, warp_meetings[MOST_WARPS];
static void *lane_data[MOST_THREADS];

static emulated_triple unravel(uint64_t index, emulated_triple size) {
    return (emulated_triple){(unsigned)(index % size.x), (unsigned)(index / size.x % size.y),
                             (unsigned)(index / size.x / size.y)};
}

static unsigned along(emulated_triple index, int axis) {
    return axis == 0 ? index.x : axis == 1 ? index.y : index.z;
}

unsigned emulated_thread_index(int axis) {
    unsigned thread = (unsigned)block.thread;
    if (thread < blockDim.x) return axis == 0 ? thread : 0; /* spares most kernels the divisions */
    return along(unravel(thread, blockDim), axis);
}

unsigned emulated_block_index(int axis) {
    return along(block_index, axis);
}

void thread_fault(const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    emulated_fault("thread %d of block (%u, %u, %u) %s", block.thread, block_index.x, block_index.y,
                   block_index.z, message);
}

static void make_all_ready(void) {
    for (int first = 0; first < thread_count; first += WARP)
        ready[first / WARP] =
            thread_count - first >= WARP ? ~0U : (1U << (thread_count - first)) - 1;
}

static int take_ready_thread(void) {
    int warps = (thread_count + WARP - 1) / WARP, warp = block.thread / WARP;
    for (int tried = 0; !ready[warp] && tried < warps; tried++)
        warp = falling ? warps - 1 - tried : tried;
    if (!ready[warp]) {
        if (unfinished) thread_fault("leaves others at a barrier or warp operation: they diverged");
        return NOBODY;
    }
    int lane = falling ? WARP - 1 - __builtin_clz(ready[warp]) : __builtin_ctz(ready[warp]);
    ready[warp] &= ~(1U << lane);
    return warp * WARP + lane;
}

static fiber *new_fiber(void);

/* Leaves `self` for the fiber of the running thread, which gets one if it is new. */
static void leave(fiber *self) {
    if (_setjmp(self->place)) return;
    if (block.thread == NOBODY) _longjmp(host.place, 1);
    fiber **next = &fiber_of[block.thread];
    if (!*next) {
        *next = idle_fibers ? idle_fibers : new_fiber();
        idle_fibers = (*next)->next_idle;
    }
    _longjmp((*next)->place, 1);
}

/* A fiber goes on with the next new thread, so a kernel without barriers never switches. */
static void serve(fiber *self) {
    for (;;) {
        fiber_of[block.thread] = self;
        kernel->body(kernel->closure);
        fiber_of[block.thread] = NULL;
        unfinished--;
        block.thread = take_ready_thread();
        if (block.thread != NOBODY && !fiber_of[block.thread]) continue;
        self->next_idle = idle_fibers;
        idle_fibers = self;
        leave(self);
    }
}

static fiber *newborn;
static ucontext_t parent;

static void begin_fiber(void) {
    fiber self = {0};
    newborn = &self;
    if (!_setjmp(self.place)) setcontext(&parent);
    serve(&self);
}

static fiber *new_fiber(void) {
    static char *unused;
    if (!unused) {
        block.stacks.bytes = (size_t)MOST_THREADS * (GUARD_BYTES + STACK_BYTES);
        unused = mmap(NULL, block.stacks.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        block.stacks.begin = (uintptr_t)unused;
    }
    if (unused == MAP_FAILED || mprotect(unused + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE))
        emulated_fault("cannot map a stack");
    static ucontext_t child;
    getcontext(&child);
    /* Staggered, or all stacks would compete for the same few lines of the cache. */
    size_t stagger = ((uintptr_t)unused - block.stacks.begin) / GUARD_BYTES % 64 * 448;
    child.uc_stack = (stack_t){.ss_sp = unused + GUARD_BYTES, .ss_size = STACK_BYTES - stagger};
    unused += GUARD_BYTES + STACK_BYTES;
    makecontext(&child, begin_fiber, 0);
    swapcontext(&parent, &child);
    return newborn;
}

/* Returns whether this thread is the last of `count` to come. */
static bool arrive(meeting *place, int line, int count) {
    if (place->arrived && place->line != line)
        thread_fault("waits at line %d and others at line %d: they diverged", line, place->line);
    *place = (meeting){place->arrived + 1 == count ? 0 : place->arrived + 1, line};
    return place->arrived == 0;
}

static void give_way(void) {
    int self = block.thread;
    block.thread = take_ready_thread();
    if (block.thread != self) leave(fiber_of[self]);
}

void emulated_block_barrier(int line) {
    if (arrive(&block_meeting, line, thread_count)) {
        block.block_barrier = ++block.clock;
        make_all_ready();
    }
    give_way();
}

void meet_warp(unsigned mask, int line, void *mine, void (*combine)(void *const lanes[WARP])) {
    if (mask != ~0U) thread_fault("names part of a warp at line %d, which is not emulated", line);
    int warp = block.thread / WARP;
    lane_data[block.thread] = mine;
    if (arrive(&warp_meetings[warp], line, WARP)) {
        combine(&lane_data[warp * WARP]);
        ready[warp] = ~0U;
    }
    give_way();
}

static void run_block(void) {
    block.began = block.block_barrier = ++block.clock;
    unfinished = thread_count;
    make_all_ready();
    block.thread = falling ? thread_count - 1 : 0;
    block.thread = take_ready_thread();
    leave(&host);
    drop_unfinished_copies();
}

static bool run_kernel(void *context) {
    kernel = context;
    gridDim = kernel->grid;
    blockDim = kernel->size;
    thread_count = (int)(blockDim.x * blockDim.y * blockDim.z);
    falling = the_machine()->early;
    block.parameters = (span){(uintptr_t)kernel->closure, kernel->bytes};
    prepare_access_checks();
    open_device_memory();
    block.active = true;
    uint64_t blocks = (uint64_t)gridDim.x * gridDim.y * gridDim.z;
    for (uint64_t done = 0; done < blocks; done++) {
        block_index = unravel(falling ? blocks - 1 - done : done, gridDim);
        run_block();
    }
    block.active = false;
    close_device_memory();
    free(context);
    return true;
}

static bool within(emulated_triple size, emulated_triple most) {
    return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
}

cudaError_t emulated_launch(emulated_triple grid, emulated_triple size, cudaStream_t stream,
                            void (*body)(const void *closure), const void *closure, size_t bytes) {
    if (!within(grid, (emulated_triple){INT32_MAX, 65535, 65535}) ||
        !within(size, (emulated_triple){1024, 1024, 64}) || size.x * size.y * size.z > MOST_THREADS)
        return noted(cudaErrorInvalidConfiguration);
    launch *queued = new_memory(sizeof *queued + bytes);
    *queued = (launch){grid, size, body, bytes};
    memcpy(queued->closure, closure, bytes);
    emulated_counts()->launches++;
    emulated_enqueue(stream, run_kernel, queued);
    return cudaSuccess;
}
