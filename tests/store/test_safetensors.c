#include <math.h>
#include <string.h>

#include "base/random.h"
#include "store/safetensors.h"
#include "support/support.h"

static const char path[] = "weights.safetensors";

static void write_safetensors(const char *header, const void *data, int64_t size) {
    lk_arena arena = {0};
    int64_t length = (int64_t)strlen(header);
    char *bytes = lk_arena_allocate(&arena, 8 + length + size + 1, 1);
    memcpy(bytes, &length, 8);
    memcpy(bytes + 8, header, (size_t)length + 1);
    if (data) memcpy(bytes + 8 + length, data, (size_t)size);
    write_bytes(path, bytes, 8 + length + size);
    lk_arena_free(&arena);
}

static const lk_tensor_spec specs[] = {{.name = "matrix \"é\"", .dimensions = 2, .shape = {3, 5}},
                                       {.name = "a scalar"},
                                       {.name = "vector", .dimensions = 1, .shape = {7}}};

/* Element i of the data is i. */
static lk_blob laid_out_file(lk_arena *arena) {
    lk_safetensors_layout layout;
    assert_ok(lk_safetensors_lay_out(arena, specs, 3, &layout));
    assert_int_equal(layout.header.size % 8, 0);
    assert_int_equal(layout.offsets[3], layout.header.size + 23 * 4);
    float data[23];
    for (int i = 0; i < 23; i++)
        data[i] = (float)i;
    char *bytes = lk_arena_allocate(arena, layout.offsets[3], 1);
    memcpy(bytes, layout.header.bytes, (size_t)layout.header.size);
    memcpy(bytes + layout.offsets[0], data, sizeof data);
    return (lk_blob){path, bytes, layout.offsets[3]};
}

static void a_layout_reads_back(void **state) {
    (void)state;
    lk_arena arena = {0};
    lk_blob blob = laid_out_file(&arena);
    assert_contains(blob.bytes + 8, "\"__metadata__\":{\"format\":\"pt\"}");
    write_bytes(path, blob.bytes, blob.size);
    lk_safetensors *file;
    assert_ok(lk_safetensors_open(path, &file));
    int count;
    const lk_stored_tensor *list = lk_safetensors_list(file, &count);
    assert_int_equal(count, 3);
    for (int i = 0; i < count; i++) {
        assert_string_equal(list[i].name, specs[i].name);
        assert_int_equal(list[i].dimensions, specs[i].dimensions);
        assert_memory_equal(list[i].shape, specs[i].shape, sizeof specs[i].shape);
    }
    assert_null(lk_safetensors_find(file, "absent"));
    const lk_stored_tensor *vector = lk_safetensors_find(file, "vector");
    float values[3];
    assert_ok(lk_safetensors_read(file, vector, 4, 3, values));
    assert_memory_equal(values, ((float[]){20, 21, 22}), sizeof values);
    assert_fails(lk_safetensors_read(file, vector, 5, 3, values), LK_MISUSE, "no 3 elements");
    lk_safetensors_close(file);
    lk_arena_free(&arena);
}

static void names_that_cannot_be_stored_are_refused(void **state) {
    (void)state;
    lk_arena arena = {0};
    lk_safetensors_layout layout;
    lk_tensor_spec tensors[] = {
        {.name = "a"}, {.name = "a"}, {.name = "__metadata__"}, {.name = "\xff"}};
    assert_fails(lk_safetensors_lay_out(&arena, tensors, 2, &layout), LK_BAD_INPUT, "taken");
    assert_fails(lk_safetensors_lay_out(&arena, tensors + 2, 1, &layout), LK_BAD_INPUT, "taken");
    assert_fails(lk_safetensors_lay_out(&arena, tensors + 3, 1, &layout), LK_BAD_INPUT, "UTF-8");
    lk_arena_free(&arena);
}

/* The value of a 16-bit float, by the definition. */
static double half_value(int bits, int fraction_bits) {
    int top = 0x7fff >> fraction_bits, exponent = (bits & 0x7fff) >> fraction_bits;
    double fraction = ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
    double size = exponent == top ? (fraction > 0 ? NAN : INFINITY)
                  : exponent      ? ldexp(1 + fraction, exponent - top / 2)
                                  : ldexp(fraction, 1 - top / 2);
    return bits & 0x8000 ? -size : size;
}

static void every_half_widens_exactly(void **state) {
    (void)state;
    static uint16_t halves[2 * 65536];
    static float values[65536];
    for (int i = 0; i < 2 * 65536; i++)
        halves[i] = (uint16_t)i;
    /* An odd length leaves the data unaligned, and the keys are not in the order of the data. */
    write_safetensors(
        "{\"b\":{\"dtype\":\"BF16\",\"shape\":[65536],\"data_offsets\":[131072,262144]},"
        "\"f\":{\"dtype\":\"F16\",\"shape\":[256,256],\"data_offsets\":[0,131072]},"
        "\"none\":{\"dtype\":\"I64\",\"shape\":[0,3],\"data_offsets\":[0,0]}}",
        halves, sizeof halves);
    lk_safetensors *file;
    assert_ok(lk_safetensors_open(path, &file));
    for (int bf16 = 0; bf16 < 2; bf16++) {
        const lk_stored_tensor *tensor = lk_safetensors_find(file, bf16 ? "b" : "f");
        assert_ok(lk_safetensors_read(file, tensor, 0, 3, values));
        assert_ok(lk_safetensors_read(file, tensor, 3, 65533, values + 3));
        for (int i = 0; i < 65536; i++) {
            double expected = half_value(i, bf16 ? 7 : 10);
            assert_true(isnan(expected) ? isnan(values[i]) : values[i] == expected);
            assert_int_equal(signbit(values[i]) != 0, i >> 15);
        }
    }
    assert_fails(lk_safetensors_read(file, lk_safetensors_find(file, "none"), 0, 0, values),
                 LK_BAD_INPUT, "is I64");
    lk_safetensors_close(file);
}

static void expect_refusal(const char *text) {
    lk_safetensors *file;
    lk_status status = lk_safetensors_open(path, &file);
    assert_fails(status, LK_BAD_INPUT, text);
    assert_contains(status.message, path);
    assert_null(file);
}

#define ENTRY(name, dtype, shape, offsets)                                                         \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

static void broken_headers_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *header;
        int64_t data;
        const char *message;
    } cases[] = {
        {"[]", 0, "not a safetensors file"},
        {" {}", 0, "not a safetensors file"},
        {"{} x", 0, "not valid JSON"},
        {"{}", 4, "4 bytes follow"},
        {"{\"a\":1}", 0, "dtype"},
        {"{\"__metadata__\":{\"a\":1}}", 0, "only strings"},
        {"{" ENTRY("a", "F33", "[1]", "[0,4]") "}", 4, "dtype"},
        {"{" ENTRY("a", "F32", "[-1]", "[0,4]") "}", 4, "shape is not"},
        {"{" ENTRY("a", "F32", "[1.0]", "[0,4]") "}", 4, "shape is not"},
        {"{" ENTRY("a", "F32", "[1,1,1,1,1,1,1]", "[0,4]") "}", 4, "at most 6"},
        {"{" ENTRY("a", "F32", "[1]", "[4,0]") "}", 4, "data_offsets"},
        {"{" ENTRY("a", "F32", "[1]", "[4]") "}", 4, "data_offsets"},
        {"{" ENTRY("a", "F32", "[2]", "[0,8]") "}", 4, "cut short"},
        {"{" ENTRY("a", "F32", "[2]", "[0,4]") "}", 4, "do not match F32 of shape [2]"},
        {"{" ENTRY("a", "F32", "[4294967296,4294967296]", "[0,0]") "}", 0, "do not match"},
        {"{" ENTRY("a", "F32", "[1]", "[4,8]") "}", 8, "gap"},
        {"{" ENTRY("a", "U8", "[3]", "[0,3]") "," ENTRY("b", "U8", "[2]", "[2,4]") "}", 4,
         "overlaps"},
        {"{" ENTRY("a", "U8", "[1]", "[0,1]") "," ENTRY("a", "U8", "[1]", "[1,2]") "}", 2,
         "duplicate"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_safetensors(cases[i].header, NULL, cases[i].data);
        expect_refusal(cases[i].message);
    }
}

static void other_files_are_refused(void **state) {
    (void)state;
    expect_refusal("No such file");
    write_text(path, "");
    expect_refusal("not a safetensors file");
    write_text(path, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
    expect_refusal("git lfs pull");
    write_text(path, "\xff\xff\xff\xff\xff\xff\xff\xff{}");
    expect_refusal("over the limit");
    write_bytes(path, "\x40\0\0\0\0\0\0\0{}", 10);
    expect_refusal("ends inside its header");
    static char nested[100000] = "{\"a\":";
    memset(nested + 5, '[', sizeof nested - 6);
    write_safetensors(nested, NULL, 0);
    expect_refusal("depth");
}

/* Whatever still opens after a byte has changed lies inside the file, and can be read. */
static void damage_is_refused_or_harmless(void **state) {
    (void)state;
    lk_arena arena = {0};
    lk_blob whole = laid_out_file(&arena);
    uint64_t key = lk_random_key(1, "damage");
    int refused = 0, trials = 1000;
    for (int trial = 0; trial < trials; trial++) {
        char *bytes = lk_arena_copy(&arena, whole.bytes, whole.size, 1);
        uint64_t bits = lk_random_bits(key, (uint64_t)trial);
        bytes[(bits >> 8) % (uint64_t)whole.size] = "0123456789-,[]{}\"\\"[bits % 19];
        write_bytes(path, bytes, whole.size);
        lk_safetensors *file;
        if (lk_safetensors_open(path, &file).code == LK_BAD_INPUT) {
            refused++;
            continue;
        }
        int count;
        const lk_stored_tensor *list = lk_safetensors_list(file, &count);
        float values[23];
        for (int i = 0; i < count; i++)
            assert_ok(lk_safetensors_read(file, &list[i], 0, list[i].bytes / 4, values));
        lk_safetensors_close(file);
    }
    assert_in_range(refused, 1, trials - 1);
    for (int64_t size = 0; size < whole.size; size++) {
        write_bytes(path, whole.bytes, size);
        expect_refusal(size > 8 ? "cut short" : "not a safetensors file");
    }
    lk_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(a_layout_reads_back),
                                       scratch_test(names_that_cannot_be_stored_are_refused),
                                       scratch_test(every_half_widens_exactly),
                                       scratch_test(broken_headers_are_refused),
                                       scratch_test(other_files_are_refused),
                                       scratch_test(damage_is_refused_or_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
