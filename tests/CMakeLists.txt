pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(test_support STATIC support/support.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC lockstep_trainer PkgConfig::CMOCKA)
target_compile_definitions(test_support PUBLIC
  LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}" LOCKSTEP_BUILD_DIR="${PROJECT_BINARY_DIR}")

# lockstep_test(NAME SOURCE...) builds test_NAME and runs it under ctest as NAME.
function(lockstep_test name)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

foreach(folder emulation base device model store data fuzz options dist program manual)
  add_subdirectory(${folder})
endforeach()
