lockstep_test(device_operations test_operations.c cases.c trial.c)
lockstep_test(device_gradients test_gradients.c trial.c)
lockstep_test(device_cpu test_cpu.c trial.c)

# tools/check-isas builds this again for other processors.
add_executable(device_fingerprints fingerprints.c cases.c trial.c)
target_include_directories(device_fingerprints PRIVATE ..)
target_link_libraries(device_fingerprints PRIVATE lockstep_trainer)
