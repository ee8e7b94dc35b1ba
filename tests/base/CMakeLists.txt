lockstep_test(base test_base.c)
