/* Warp operations, atomics and asynchronous copies, lane by lane as the PTX manual defines them. */
#include <string.h>

#include "block.h"

static void order_memory(void *const lanes[WARP]) {
    (void)lanes;
    block.warp_barriers[block.thread / WARP] = ++block.clock;
}

void emulated_warp_barrier(unsigned mask, int line) {
    meet_warp(mask, line, NULL, order_memory);
}

typedef struct exchange {
    uint64_t given, taken;
    int source;
} exchange;

static void shuffle(void *const lanes[WARP]) {
    for (int lane = 0; lane < WARP; lane++) {
        exchange *own = lanes[lane];
        own->taken = ((const exchange *)lanes[own->source])->given;
    }
}

uint64_t emulated_shuffle_xor(unsigned mask, uint64_t value, int distance, int line) {
    exchange own = {.given = value, .source = (block.thread ^ distance) & (WARP - 1)};
    meet_warp(mask, line, &own, shuffle);
    return own.taken;
}

static void count_votes(void *const lanes[WARP]) {
    unsigned votes = 0;
    for (int lane = 0; lane < WARP; lane++)
        votes |= *(unsigned *)lanes[lane] << lane;
    for (int lane = 0; lane < WARP; lane++)
        *(unsigned *)lanes[lane] = votes;
}

unsigned emulated_ballot(unsigned mask, bool vote, int line) {
    unsigned votes = vote;
    meet_warp(mask, line, &votes, count_votes);
    return votes;
}

static void require_aligned(const void *address, int bytes, const char *instruction) {
    if ((uintptr_t)address % (unsigned)bytes)
        thread_fault("gives %s a misaligned address", instruction);
}

unsigned long long emulated_atomic_add(unsigned long long *total, unsigned long long term) {
    require_aligned(total, sizeof *total, "atomicAdd");
    check_access(total, sizeof *total, ATOMIC, __builtin_return_address(0));
    return (*total += term) - term;
}

typedef struct matrix_load {
    uint16_t row[8];
    uint32_t *to;
    bool transposed;
} matrix_load;

/* Lanes 8m to 8m + 7 give the rows of matrix m. Four lanes in a row then receive one row, two
 * elements each, or one column if it is transposed. */
static void distribute_rows(void *const lanes[WARP]) {
    for (int lane = 0; lane < WARP; lane++) {
        const matrix_load *own = lanes[lane];
        for (int matrix = 0; matrix < 4; matrix++) {
            uint32_t pair = 0;
            for (int half = 0; half < 2; half++) {
                int major = lane / 4, minor = lane % 4 * 2 + half;
                const matrix_load *giver = lanes[8 * matrix + (own->transposed ? minor : major)];
                pair |= (uint32_t)giver->row[own->transposed ? major : minor] << 16 * half;
            }
            own->to[matrix] = pair;
        }
    }
}

void emulated_load_matrices(uint32_t to[4], const void *row, bool transposed, int line) {
    matrix_load own = {.to = to, .transposed = transposed};
    if (!is_shared(row)) thread_fault("gives ldmatrix an address outside shared memory");
    require_aligned(row, sizeof own.row, "ldmatrix");
    check_access(row, sizeof own.row, READING, __builtin_return_address(0));
    memcpy(own.row, row, sizeof own.row);
    meet_warp(~0U, line, &own, distribute_rows);
}

typedef struct fragments {
    float *sum;
    const uint32_t *a, *b;
} fragments;

static float element(const uint32_t *registers, int i) {
    uint32_t bits = registers[i / 2] >> 16 * (i % 2) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The manual's "Matrix Fragments for mma.m16n8k16 with floating point type". It leaves the order
 * and the rounding of the sum open. */
static void multiply_fragments(void *const lanes[WARP]) {
    float a[16][16], b[16][8], product[16][8] = {{0}};
    for (int lane = 0; lane < WARP; lane++) {
        const fragments *own = lanes[lane];
        int group = lane >> 2, pair = lane % 4 * 2;
        for (int i = 0; i < 8; i++) {
            int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
            a[row][pair + (i & 1) + (i < 4 ? 0 : 8)] = element(own->a, i);
        }
        for (int i = 0; i < 4; i++)
            b[pair + (i & 1) + (i < 2 ? 0 : 8)][group] = element(own->b, i);
    }
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 16; k++)
            for (int column = 0; column < 8; column++)
                product[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < WARP; lane++)
        for (int i = 0; i < 4; i++)
            ((fragments *)lanes[lane])->sum[i] +=
                product[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
}

void emulated_multiply_add(float sum[4], const uint32_t a[4], const uint32_t b[2], int line) {
    meet_warp(~0U, line, &(fragments){sum, a, b}, multiply_fragments);
}

enum { MOST_COPIES = 128 };

typedef struct pending_copy {
    void *to;
    const void *from;
    int bytes, source_bytes;
} pending_copy;

static pending_copy copies[MOST_COPIES][MOST_THREADS];
static int copy_counts[MOST_THREADS], pending_count;

/* The target is spoilt at once, and receives the data only when the thread waits. */
void emulated_copy_async(void *shared, const void *global, int bytes, int source_bytes) {
    if (!is_shared(shared) || (source_bytes && !is_device_address(global)))
        thread_fault("gives cp.async an address in the wrong kind of memory");
    require_aligned(shared, bytes, "cp.async");
    require_aligned(global, bytes, "cp.async");
    if (source_bytes) check_access(global, source_bytes, READING, __builtin_return_address(0));
    check_access(shared, bytes, WRITING, __builtin_return_address(0));
    memset(shared, POISON, bytes);
    int *count = &copy_counts[block.thread];
    if (*count == MOST_COPIES) thread_fault("has more copies under way than are emulated");
    copies[(*count)++][block.thread] = (pending_copy){shared, global, bytes, source_bytes};
    pending_count++;
}

void emulated_wait_for_copies(void) {
    for (int *count = &copy_counts[block.thread]; *count > 0; pending_count--) {
        const pending_copy *copy = &copies[--*count][block.thread];
        check_access(copy->to, copy->bytes, WRITING, __builtin_return_address(0));
        memset(copy->to, 0, copy->bytes);
        if (copy->source_bytes) memcpy(copy->to, copy->from, copy->source_bytes);
    }
}

void drop_unfinished_copies(void) {
    if (pending_count) memset(copy_counts, 0, sizeof copy_counts);
    pending_count = 0;
}
