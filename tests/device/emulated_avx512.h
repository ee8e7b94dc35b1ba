/* AVX-512 through SIMDe, for tools/check-isas on processors that lack it. */
#ifndef LK_TESTS_DEVICE_EMULATED_AVX512_H
#define LK_TESTS_DEVICE_EMULATED_AVX512_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 has no masked loads and stores. */
#ifndef _mm512_maskz_loadu_ps
static inline simde__m512 emulated_masked_load(uint16_t mask, const float *from) {
    float lanes[16];
    for (int i = 0; i < 16; i++)
        lanes[i] = mask >> i & 1 ? from[i] : 0;
    return simde_mm512_loadu_ps(lanes);
}
#define _mm512_maskz_loadu_ps emulated_masked_load
#endif

#ifndef _mm512_mask_storeu_ps
static inline void emulated_masked_store(float *to, uint16_t mask, simde__m512 x) {
    float lanes[16];
    simde_mm512_storeu_ps(lanes, x);
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) to[i] = lanes[i];
}
#define _mm512_mask_storeu_ps emulated_masked_store
#endif

#endif
