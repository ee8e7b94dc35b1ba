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
    limits.type = run->type;
    lk_device_config config = {run->kind, run->threads, .limits = limits};
    lk_status status = lk_device_create(&config, &run->device);
    require(status.code == LK_OK, status.message);
    if (run->kind == LK_DEVICE_CPU) {
        const lk_cpu *cpu = (lk_cpu *)run->device;
        memset(cpu->shared, 0xff, (size_t)(lk_device_scratch_bytes(&config) - cpu->widening.bytes));
        if (cpu->widening.scratch) memset(cpu->widening.scratch, 0xff, (size_t)cpu->widening.bytes);
    }
    return run->device->ops;
}

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t pages_for(int64_t bytes) {
    return (size_t)lk_round_up(bytes, (int64_t)page_size());
}

static void *guarded(trial *run, lk_number_type type, int64_t count) {
    size_t bytes = pages_for(lk_number_bytes(type, count));
    char *memory =
        mmap(NULL, bytes + page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED && mprotect(memory + bytes, page_size(), PROT_NONE) == 0,
            "cannot map a buffer");
    require(run->buffer_count < TRIAL_BUFFERS, "too many buffers");
    void *values = lk_skip(type, memory + bytes, -count);
    run->buffers[run->buffer_count++] = (struct trial_buffer){values, count, type};
    return values;
}

void trial_end(trial *run) {
    for (int i = 0; i < run->buffer_count; i++) {
        const struct trial_buffer *buffer = &run->buffers[i];
        size_t bytes = pages_for(lk_number_bytes(buffer->type, buffer->count));
        munmap((char *)lk_skip(buffer->type, buffer->values, buffer->count) - bytes,
               bytes + page_size());
    }
    lk_device_destroy(run->device);
}

static void *noise(trial *run, lk_number_type type, bool rounded, int64_t count, float spread) {
    void *values = guarded(run, type, count);
    uint64_t key = lk_random_key((uint64_t)run->buffer_count, "trial");
    for (int64_t i = 0; i < count; i++) {
        float value = spread * lk_random_bell(key, (uint64_t)i);
        if (type == LK_BF16)
            ((lk_bf16 *)values)[i] = lk_narrow(value);
        else
            ((float *)values)[i] = rounded ? lk_widen(lk_narrow(value)) : value;
    }
    return values;
}

float *trial_floats(trial *run, int64_t count, float spread) {
    return noise(run, LK_FP32, false, count, spread);
}

void *trial_numbers(trial *run, int64_t count, float spread) {
    return noise(run, run->type, run->rounded, count, spread);
}

int32_t *trial_integers(trial *run, int64_t count) {
    return guarded(run, LK_FP32, count);
}

uint64_t trial_fingerprint(const trial *run) {
    uint64_t hash = 0;
    for (int b = 0; b < run->buffer_count; b++) {
        for (int64_t i = 0; i < run->buffers[b].count; i++) {
            uint32_t bits;
            float value = lk_number_at(run->buffers[b].type, run->buffers[b].values, i);
            memcpy(&bits, &value, sizeof bits);
            hash = lk_random_bits(hash, bits);
        }
    }
    return hash;
}
