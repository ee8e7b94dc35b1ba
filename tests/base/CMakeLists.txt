lockstep_test(base test_base.c)
lockstep_test(shared_library test_shared_library.c)
