#include <string.h>

#include "base/integers.h"
#include "fuzz/targets.h"
#include "store/safetensors.h"

static bool run(const char *bytes, int64_t size) {
    fuzz_write("input.safetensors", bytes, size);
    lk_safetensors *file;
    if (!fuzz_accepted(lk_safetensors_open("input.safetensors", &file))) return false;
    int count;
    const lk_stored_tensor *tensors = lk_safetensors_list(file, &count);
    for (int i = 0; i < count; i++) {
        const lk_stored_tensor *tensor = &tensors[i];
        REQUIRE(tensor->offset >= 8 && tensor->bytes >= 0);
        REQUIRE(tensor->offset + tensor->bytes == (i + 1 < count ? tensors[i + 1].offset : size));
        REQUIRE(lk_safetensors_find(file, tensor->name)->offset == tensor->offset);
        uint64_t elements = 1;
        for (int axis = 0; axis < tensor->dimensions; axis++)
            elements *= (uint64_t)tensor->shape[axis];
        float values[64];
        int64_t taken = lk_max(0, lk_min((int64_t)elements, 64));
        if (taken > 0)
            fuzz_accepted(
                lk_safetensors_read(file, tensor, (int64_t)elements - taken, taken, values));
    }
    lk_safetensors_close(file);
    return true;
}

static bool seed(int index, lk_buffer *input) {
    static const char *const headers[] = {
        "{\"__metadata__\":{\"format\":\"pt\"},"
        "\"a\":{\"dtype\":\"F32\",\"shape\":[2,2],\"data_offsets\":[0,16]},"
        "\"b\":{\"dtype\":\"BF16\",\"shape\":[4],\"data_offsets\":[16,24]}}  ",
        "{\"half\":{\"dtype\":\"F16\",\"shape\":[1,2,4],\"data_offsets\":[8,24]},"
        "\"none\":{\"dtype\":\"U8\",\"shape\":[0,3],\"data_offsets\":[8,8]},"
        "\"scalar\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[0,8]}}"};
    if (index >= 2) return false;
    fuzz_append_integer(input, strlen(headers[index]), 8);
    fuzz_append_text(input, headers[index]);
    fuzz_append_text(input, "twenty-four bytes \x7c\x7f\xff\x01\x80.");
    return true;
}

const fuzz_target fuzz_safetensors = {"safetensors", run, seed};
