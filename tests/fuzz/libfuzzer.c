/* libFuzzer's entry points, for the target that the build names as TARGET. */
#include <stddef.h>

#include "fuzz/targets.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* The run script names this folder as the corpus. */
int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    REQUIRE(!lk_make_folder("corpus").code);
    lk_buffer input = {0};
    for (int i = 0; TARGET.seed(i, &input); i++, input.size = 0)
        fuzz_write(lk_path_format("corpus/seed-%d", i).text, input.items, input.size);
    lk_buffer_free(&input);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    TARGET.run((const char *)bytes, (int64_t)size);
    return 0;
}
