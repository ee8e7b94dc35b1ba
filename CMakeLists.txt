cmake_minimum_required(VERSION 3.18)
project(lockstep VERSION 0.1.0 LANGUAGES C)

option(LOCKSTEP_TESTS "Build the tests (needs cmocka)" OFF)
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)
option(LOCKSTEP_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# A fused multiply-add that the compiler chose by itself would change the bits between builds.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-semantic-interposition -g
  -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
  $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>) # messages are cut to fit on purpose
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
if(LOCKSTEP_WERROR)
  add_compile_options(-Werror)
endif()
if(LOCKSTEP_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(MPI REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

# The distributed layer, for any model.
add_library(lockstep)
target_include_directories(lockstep PUBLIC include PRIVATE src)
target_link_libraries(lockstep
  PRIVATE MPI::MPI_C Threads::Threads PkgConfig::JANSSON PkgConfig::XXHASH PUBLIC m)

# The language-model trainer on top of it.
add_library(lockstep_trainer STATIC)
target_include_directories(lockstep_trainer PUBLIC src)
target_link_libraries(lockstep_trainer PUBLIC lockstep Threads::Threads PkgConfig::JANSSON
  PkgConfig::XXHASH PkgConfig::YAML PkgConfig::PCRE2 PkgConfig::UTF8PROC)

# Each layer adds its own sources to one of the two.
foreach(layer base device comm optim dist model data store options train)
  add_subdirectory(src/${layer})
endforeach()
add_subdirectory(cli)
add_subdirectory(examples)
add_subdirectory(bench/operations bench/operations-objects)

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
