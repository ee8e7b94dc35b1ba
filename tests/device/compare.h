#ifndef LK_TESTS_DEVICE_COMPARE_H
#define LK_TESTS_DEVICE_COMPARE_H

#include "device/trial.h"

/* Fails the test unless every buffer of a trial is close to that of the oracle, which is in fp32.
 * Integers must be equal, and with a tolerance of 0 the bits of floats too, but any NaN will do. */
void assert_close(const trial *run, const trial *oracle, const trial_case *subject, int variant);

#endif
