/* Prints a hash of each case's results, so that tools/check-isas can compare processors. */
#include <inttypes.h>
#include <stdio.h>

#include "device/trial.h"

int main(void) {
    for (int c = 0; c < trial_case_count; c++) {
        for (int variant = 0; variant < trial_cases[c].variants; variant++) {
            trial run = {
                .kind = LK_DEVICE_CPU, .threads = 2, .type = variant % 3 == 2 ? LK_BF16 : LK_FP32};
            trial_cases[c].run(&run, variant);
            printf("%s %d %016" PRIx64 "\n", trial_cases[c].name, variant, trial_fingerprint(&run));
            trial_end(&run);
        }
    }
    return 0;
}
