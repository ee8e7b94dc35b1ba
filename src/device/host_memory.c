#include "device/host_memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integers.h"

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20 };

/* AddressSanitizer guards the heap, but not a mapping. */
#if defined(__SANITIZE_ADDRESS__)
static const int64_t smallest_mapping = INT64_MAX;
#else
static const int64_t smallest_mapping = HUGE_PAGE;
#endif

/* The mapping starts on a huge page's boundary but is not rounded up to one, so its tail takes
 * small pages and it never holds more memory than was asked for. */
static void *map_huge_pages(int64_t bytes) {
    int64_t length = lk_round_up(bytes, sysconf(_SC_PAGESIZE));
    char *mapping = mmap(NULL, (size_t)(length + HUGE_PAGE), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return NULL;
    size_t lead = -(uintptr_t)mapping % HUGE_PAGE;
    if (lead) munmap(mapping, lead);
    munmap(mapping + lead + length, HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    madvise(mapping + lead, (size_t)length, MADV_HUGEPAGE); /* only a hint */
#endif
    return mapping + lead;
}

void *lk_host_allocate(lk_device *device, int64_t bytes) {
    (void)device;
    if (bytes < 0 || bytes > INT64_MAX / 2) return NULL;
    if (bytes >= smallest_mapping) return map_huge_pages(bytes);
    void *memory = NULL;
    if (posix_memalign(&memory, ALIGNMENT, (size_t)lk_max(bytes, 1)) != 0) return NULL;
    return memset(memory, 0, (size_t)bytes);
}

void lk_host_release(lk_device *device, void *memory, int64_t bytes) {
    (void)device;
    if (memory && bytes >= smallest_mapping)
        munmap(memory, (size_t)bytes);
    else
        free(memory);
}

void lk_host_transfer(lk_device *device, void *to, const void *from, int64_t bytes) {
    (void)device;
    if (bytes > 0) memmove(to, from, (size_t)bytes);
}
