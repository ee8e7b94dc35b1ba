# Compiler flags. They hold for Lockstep's folders only, never for a project that includes it.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

# Sums that the compiler reordered, or multiply-adds that it fused, would change the bits between
# builds. These come after the user's own flags, and so override them.
set(flags -fno-fast-math -ffp-contract=off -fno-math-errno -fno-semantic-interposition
  -Wall -Wextra -Wpedantic -Wshadow -Wvla
  $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>) # messages are cut to fit on purpose
if(top_level AND NOT CMAKE_C_FLAGS_RELEASE MATCHES "-g0")
  list(APPEND flags -g)
endif()
if(LOCKSTEP_WERROR)
  list(APPEND flags -Werror)
endif()
if(LOCKSTEP_SANITIZE)
  list(APPEND flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# nvcc takes none of them.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
