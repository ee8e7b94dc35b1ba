#include "device/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/random.h"
#include "device/cpu/cpu.h"

static void require(bool condition, const char *failure) {
    if (condition) return;
    fprintf(stderr, "%s\n", failure);
    abort();
}

const lk_operations *trial_begin(trial *run, lk_device_limits limits) {
    lk_device_config config = {run->kind, run->threads, limits};
    lk_status status = lk_device_create(&config, &run->device);
    require(status.code == LK_OK, status.message);
    if (run->kind == LK_DEVICE_CPU)
        memset(((lk_cpu *)run->device)->shared, 0xff, (size_t)lk_device_scratch_bytes(&config));
    return run->device->ops;
}

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t pages_for(int64_t count) {
    return (size_t)lk_round_up(count * (int64_t)sizeof(float), (int64_t)page_size());
}

static void *guarded(trial *run, int64_t count) {
    size_t bytes = pages_for(count);
    char *memory =
        mmap(NULL, bytes + page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED && mprotect(memory + bytes, page_size(), PROT_NONE) == 0,
            "cannot map a buffer");
    require(run->buffer_count < TRIAL_BUFFERS, "too many buffers");
    float *values = (float *)(memory + bytes) - count;
    run->buffers[run->buffer_count++] = (struct trial_buffer){values, count};
    return values;
}

void trial_end(trial *run) {
    for (int i = 0; i < run->buffer_count; i++) {
        const struct trial_buffer *buffer = &run->buffers[i];
        size_t bytes = pages_for(buffer->count);
        munmap((char *)(buffer->values + buffer->count) - bytes, bytes + page_size());
    }
    lk_device_destroy(run->device);
}

float *trial_floats(trial *run, int64_t count, float spread) {
    float *values = guarded(run, count);
    uint64_t key = lk_random_key((uint64_t)run->buffer_count, "trial");
    for (int64_t i = 0; i < count; i++)
        values[i] = spread * lk_random_bell(key, (uint64_t)i);
    return values;
}

int32_t *trial_integers(trial *run, int64_t count) {
    return guarded(run, count);
}

uint64_t trial_fingerprint(const trial *run) {
    uint64_t hash = 0;
    for (int b = 0; b < run->buffer_count; b++) {
        for (int64_t i = 0; i < run->buffers[b].count; i++) {
            uint32_t bits;
            memcpy(&bits, run->buffers[b].values + i, sizeof bits);
            hash = lk_random_bits(hash, bits);
        }
    }
    return hash;
}
