#include "base/shared_library.h"
#include "support/support.h"

typedef struct mathematics {
    double (*cube_root)(double);
    double (*larger)(double, double);
} mathematics;

static const lk_symbol symbols[] = {{"fmax", offsetof(mathematics, larger)},
                                    {"cbrt", offsetof(mathematics, cube_root)},
                                    {"not_invented_yet", 0}};

static void the_first_file_that_exists_gives_the_functions(void **state) {
    (void)state;
    const char *const files[] = {"libabsent.so.1", "libm.so.6", NULL};
    mathematics functions = {0};
    assert_ok(lk_shared_library_load("libm", files, symbols, 2, &functions));
    assert_near(functions.larger(functions.cube_root(27), 2), 3, 1e-12);
    assert_fails(lk_shared_library_load("libm", files, symbols, 3, &functions), LK_BAD_INPUT,
                 "libm.so.6 has no function not_invented_yet");
}

static void a_missing_library_is_named(void **state) {
    (void)state;
    const char *const files[] = {"libabsent.so.1", "libabsent.so", NULL};
    assert_fails(lk_shared_library_load("Absent", files, symbols, 0, NULL), LK_BAD_INPUT,
                 "cannot load Absent (libabsent.so.1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_file_that_exists_gives_the_functions),
        cmocka_unit_test(a_missing_library_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
