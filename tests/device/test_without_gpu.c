/* Asking for a GPU that cannot be used names the cause. The argument is a part of the message. */
#include "device/device.h"
#include "support/support.h"

static void the_message_names_the_cause_and_a_way_out(void **state) {
    const char *cause = *state;
    lk_device_config config = {.kind = LK_DEVICE_CUDA, .limits = {.rows = 8, .widest = 8}};
    lk_device *device = NULL;
    lk_status status = lk_device_create(&config, &device);
    assert_fails(status, LK_BAD_INPUT, cause);
    assert_contains(status.message, "--device cpu");
    assert_null(device);
    lk_device_room room;
    assert_fails(lk_device_memory(&config, &room), LK_BAD_INPUT, cause);
    assert_true(lk_device_scratch_bytes(&config) > 0); /* a plan needs no GPU */
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(the_message_names_the_cause_and_a_way_out, argv[1])};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
