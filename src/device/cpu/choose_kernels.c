#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/cpu/kernels.h"

int lk_usable_kernels(const lk_kernels *usable[LK_MAX_ISAS]) {
    int count = 0;
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#if defined(LK_EMULATE_AVX512)
    bool avx512 = avx2;
#else
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f");
#endif
    if (avx512) usable[count++] = &lk_avx512_kernels;
    if (avx2) usable[count++] = &lk_avx2_kernels;
#elif defined(__aarch64__)
    usable[count++] = &lk_neon_kernels;
#endif
    usable[count++] = &lk_portable_kernels;
    return count;
}

lk_status lk_choose_kernels(const lk_kernels **kernels) {
    const lk_kernels *usable[LK_MAX_ISAS];
    int count = lk_usable_kernels(usable);
    const char *wanted = getenv("LOCKSTEP_ISA");
    char names[64] = "";
    for (int i = 0; i < count; i++) {
        if (!wanted || !*wanted || strcmp(wanted, usable[i]->name) == 0) {
            *kernels = usable[i];
            return lk_ok();
        }
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", usable[i]->name);
    }
    return lk_fail(LK_BAD_INPUT,
                   "LOCKSTEP_ISA: '%.40s' is not an instruction set that this processor runs; "
                   "unset it, or choose one of: %s",
                   wanted, names);
}
