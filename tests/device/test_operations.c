/* Each tuned operation is close to the reference, and has the same bits on every instruction set
 * of this processor and on any number of threads, however unequal their speeds. */
#include <stdlib.h>

#include "device/compare.h"
#include "device/cpu/cpu.h"
#include "support/support.h"

static void make_paces_uneven(lk_device *device) {
    lk_cpu *cpu = (lk_cpu *)device;
    cpu->paces[0].lead += 0.4;
    cpu->paces[cpu->threads - 1].lead -= 0.4;
}

static void check_variant(const trial_case *subject, int variant, lk_number_type type) {
    const lk_kernels *usable[LK_MAX_ISAS];
    int isas = lk_usable_kernels(usable);
    trial oracle = {.kind = LK_DEVICE_REFERENCE, .rounded = type == LK_BF16};
    subject->run(&oracle, variant);
    if (type == LK_BF16) {
        trial plain = {.kind = LK_DEVICE_REFERENCE, .type = type};
        subject->run(&plain, variant);
        assert_close(&plain, &oracle, subject, variant);
        trial_end(&plain);
    }
    uint64_t first = 0;
    for (int isa = 0; isa < isas; isa++) {
        setenv("LOCKSTEP_ISA", usable[isa]->name, 1);
        bool slow = isa > 0 && usable[isa] == &lk_portable_kernels;
        for (int threads = slow ? 3 : 1; threads <= 3; threads++) {
            trial run = {.kind = LK_DEVICE_CPU,
                         .threads = threads,
                         .type = type,
                         .prepare = make_paces_uneven};
            subject->run(&run, variant);
            assert_contains(run.device->name, usable[isa]->name);
            assert_close(&run, &oracle, subject, variant);
            if (isa == 0 && threads == 1) first = trial_fingerprint(&run);
            if (trial_fingerprint(&run) != first)
                fail_msg("%s, variant %d: other bits on %d threads", run.device->name, variant,
                         threads);
            trial_end(&run);
        }
    }
    trial_end(&oracle);
}

static void check_case(void **state) {
    const trial_case *subject = *state;
    for (int variant = 0; variant < subject->variants; variant++)
        for (lk_number_type type = LK_FP32; type <= (subject->flat ? LK_FP32 : LK_BF16); type++)
            check_variant(subject, variant, type);
}

int main(void) {
    int failed = 0;
    for (int c = 0; c < trial_case_count; c++) {
        const struct CMUnitTest tests[] = {{.name = trial_cases[c].name,
                                            .test_func = check_case,
                                            .initial_state = (void *)&trial_cases[c]}};
        failed += cmocka_run_group_tests_name(trial_cases[c].name, tests, NULL, NULL);
    }
    return failed;
}
