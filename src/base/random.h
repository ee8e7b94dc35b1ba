/* Counter-based random numbers: each is a pure function of a key and an index, so any rank can
 * compute any of them in any order, and there is no generator state to save. */
#ifndef LK_BASE_RANDOM_H
#define LK_BASE_RANDOM_H

#include <stdint.h>

#include "base/gpu_too.h"

/* The key of the stream that `name` draws from under `seed`. */
uint64_t lk_random_key(uint64_t seed, const char *name);

/* The SplitMix64 sequence that starts at `key`. */
LK_GPU_TOO static inline uint64_t lk_random_bits(uint64_t key, uint64_t index) {
    uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31);
}

/* In [0, 1). */
static inline double lk_random_uniform(uint64_t key, uint64_t index) {
    return (double)(lk_random_bits(key, index) >> 11) * 0x1p-53;
}

/* Mean 0, variance 1, bell-shaped and within 3.47: the sum of four uniform draws. Unlike a true
 * normal it needs no logarithm, so it is quick and the same on every machine. */
static inline float lk_random_bell(uint64_t key, uint64_t index) {
    uint64_t bits = lk_random_bits(key, index);
    uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return (float)((int32_t)sum - 2 * 0xffff) * (1.7320508F / 65536);
}

#endif
