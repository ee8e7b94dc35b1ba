/* Checks each load and store of a kernel.
 *
 * Kernels are compiled as for the thread sanitizer, which calls a function before every access,
 * and with the checks of alignment and array bounds. They are linked with the functions below
 * instead of the sanitizers' libraries. */
#include <link.h>
#include <string.h>

#include "block.h"

enum { SEVERAL = -1, RECENT = 8 };

typedef struct visit {
    uint32_t time;
    int16_t thread, warp; /* either may be SEVERAL */
} visit;

/* What last happened to one byte of shared memory. */
typedef struct history {
    visit write, read;
} history;

static span shared, constants, recent[RECENT];
static history *histories;
static uintptr_t load_address;

/* The first object is the program itself. */
static int find_segments(struct dl_phdr_info *program, size_t size, void *context) {
    (void)size, (void)context;
    load_address = program->dlpi_addr;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        uintptr_t begin = load_address + segment->p_vaddr;
        if (segment->p_type == PT_TLS)
            shared = (span){(uintptr_t)program->dlpi_tls_data, segment->p_memsz};
        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W) continue;
        if (!constants.bytes) constants.begin = begin;
        constants.bytes = begin + segment->p_memsz - constants.begin;
    }
    return 1;
}

void prepare_access_checks(void) {
    memset(recent, 0, sizeof recent);
    if (histories) return;
    dl_iterate_phdr(find_segments, NULL);
    histories = new_memory((shared.bytes + 1) * sizeof *histories);
}

bool is_shared(const void *address) {
    return holds(shared, address, 1);
}

__attribute__((noreturn)) static void refuse(const char *what, const void *caller) {
    thread_fault("%s (addr2line -i -e PROGRAM %#zx)", what, (uintptr_t)caller - 1 - load_address);
}

static bool is_behind_a_barrier(visit earlier, visit now) {
    return earlier.time < block.block_barrier || earlier.thread == now.thread ||
           (earlier.warp == now.warp && earlier.time < block.warp_barriers[now.warp]);
}

static void check_shared(char *address, size_t bytes, access_kind kind, const void *caller) {
    visit now = {block.clock, (int16_t)block.thread, (int16_t)(block.thread / WARP)};
    history *past = &histories[(uintptr_t)address - shared.begin];
    for (size_t i = 0; i < bytes; i++, past++) {
        if (past->write.time < block.began) { /* nothing is left from another block */
            address[i] = (char)POISON;
            past->write = (visit){block.began, SEVERAL, SEVERAL};
        }
        if (past->write.warp != SEVERAL && !is_behind_a_barrier(past->write, now))
            refuse("races with another thread's write to shared memory", caller);
        bool alone = is_behind_a_barrier(past->read, now);
        if (kind == WRITING && !alone)
            refuse("races with another thread's read of shared memory", caller);
        if (kind == WRITING)
            past->write = now;
        else if (alone)
            past->read = now;
        else
            past->read =
                (visit){now.time, SEVERAL, past->read.warp == now.warp ? now.warp : SEVERAL};
    }
}

__attribute__((noinline)) static void check_elsewhere(const void *address, size_t bytes,
                                                      access_kind kind, const void *caller) {
    static unsigned replaced;
    if (holds(shared, address, bytes)) {
        check_shared((char *)address, bytes, kind, caller);
        return;
    }
    for (int i = 0; i < RECENT; i++)
        if (holds(recent[i], address, bytes)) return;
    if (kind == READING &&
        (holds(block.parameters, address, bytes) || holds(constants, address, bytes) ||
         holds((span){(uintptr_t)&blockDim, sizeof blockDim}, address, bytes) ||
         holds((span){(uintptr_t)&gridDim, sizeof gridDim}, address, bytes)))
        return;
    const allocation *owner = allocation_of(address, bytes);
    if (!owner)
        refuse(is_device_address(address) ? "goes out of bounds" : "follows a host pointer",
               caller);
    recent[replaced++ % RECENT] = (span){(uintptr_t)owner->begin, owner->end - owner->begin};
}

void check_access(const void *address, size_t bytes, access_kind kind, const void *caller) {
    if (!holds(block.stacks, address, 1) && block.active)
        check_elsewhere(address, bytes, kind, caller);
}

/* The compiler's interface, which no header declares. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define HOOK(name, bytes, kind)                                                                    \
    void name(void *address) {                                                                     \
        check_access(address, bytes, kind, __builtin_return_address(0));                           \
    }
#define HOOKS(bytes)                                                                               \
    HOOK(__tsan_read##bytes, bytes, READING)                                                       \
    HOOK(__tsan_write##bytes, bytes, WRITING)                                                      \
    HOOK(__tsan_unaligned_read##bytes, bytes, READING)                                             \
    HOOK(__tsan_unaligned_write##bytes, bytes, WRITING)
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

void __tsan_read_range(void *address, size_t bytes) {
    check_access(address, bytes, READING, __builtin_return_address(0));
}

void __tsan_write_range(void *address, size_t bytes) {
    check_access(address, bytes, WRITING, __builtin_return_address(0));
}

/* The emulated cuda_runtime.h sends memcpy and memset here. */
void *__tsan_memcpy(void *to, const void *from, size_t bytes) {
    check_access(from, bytes, READING, __builtin_return_address(0));
    check_access(to, bytes, WRITING, __builtin_return_address(0));
    return memmove(to, from, bytes);
}

void *__tsan_memset(void *to, int value, size_t bytes) {
    check_access(to, bytes, WRITING, __builtin_return_address(0));
    return memset(to, value, bytes);
}

void __tsan_init(void) {
}

typedef struct source_location {
    const char *file;
    uint32_t line, column;
} source_location;

void __ubsan_handle_type_mismatch_v1(const source_location *where, uintptr_t address) {
    emulated_fault("%s:%u: the address %#zx is misaligned", where->file, where->line, address);
}

void __ubsan_handle_out_of_bounds(const source_location *where, intptr_t index) {
    emulated_fault("%s:%u: the index %td is out of bounds", where->file, where->line, index);
}
