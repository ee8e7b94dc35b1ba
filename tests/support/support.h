/* What all tests share: cmocka, assertions on statuses, and scratch files. */
#ifndef LK_TESTS_SUPPORT_H
#define LK_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/files.h"

#define assert_ok(call) check_ok((call), __FILE__, __LINE__)
/* The call fails with `code`, and its message contains `text`. */
#define assert_fails(call, code, text) check_fails((call), (code), (text), __FILE__, __LINE__)
#define assert_contains(text, part) check_contains((text), (part), __FILE__, __LINE__)
/* Unlike cmocka's own comparison, a NaN never passes. */
#define assert_near(value, expected, tolerance)                                                    \
    check_near((value), (expected), (tolerance), __FILE__, __LINE__)

void check_ok(lk_status status, const char *file, int line);
void check_fails(lk_status status, lk_code code, const char *text, const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);
void check_near(double value, double expected, double tolerance, const char *file, int line);

/* Set-up and tear-down: the test runs inside a new empty folder, with its cache there too. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);
#define scratch_test(test)                                                                         \
    cmocka_unit_test_setup_teardown(test, enter_scratch_folder, leave_scratch_folder)

/* These create missing folders. */
void write_bytes(const char *path, const void *bytes, int64_t size);
void write_text(const char *path, const char *text);

/* A file under $LOCKSTEP_TEST_DATA. Without that variable the test is reported as skipped. */
lk_path public_data(const char *name);

#endif
