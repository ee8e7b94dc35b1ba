lockstep_test(model test_model.c lender.c)
lockstep_test(model_config test_model_config.c)
lockstep_test(generation test_generation.c)
