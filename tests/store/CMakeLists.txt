lockstep_test(safetensors test_safetensors.c)
