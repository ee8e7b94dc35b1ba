# A project that takes Lockstep from REPOSITORY, and gets the library and nothing else from it.
cmake_minimum_required(VERSION 3.18)
project(parent LANGUAGES C)

include(FetchContent)
FetchContent_Declare(lockstep GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
FetchContent_MakeAvailable(lockstep)

# This would also fail if Lockstep built its own example, which has the same name.
add_executable(regression ${lockstep_SOURCE_DIR}/examples/regression.c own_flags.c)
target_link_libraries(regression PRIVATE lockstep::lockstep)
install(TARGETS regression)

get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
if(CMAKE_BUILD_TYPE OR TARGET lockstep_trainer OR TARGET test_support OR CUDA IN_LIST languages)
  message(FATAL_ERROR "Lockstep has forced its build type, trainer, tests or CUDA on this project")
endif()
