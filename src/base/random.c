#include "base/random.h"

uint64_t lk_random_key(uint64_t seed, const char *name) {
    uint64_t key = lk_random_bits(seed, 0);
    for (; *name; name++)
        key = lk_random_bits(key, (unsigned char)*name);
    return key;
}
