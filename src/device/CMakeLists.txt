target_sources(lockstep PRIVATE device.c host_flat.c host_memory.c widening.c
  reference/attention.c reference/flat.c reference/linear.c reference/reference.c reference/rows.c
  cpu/attention.c cpu/choose_kernels.c cpu/cpu.c cpu/flat.c cpu/head.c cpu/linear.c cpu/pool.c
  cpu/product.c cpu/rows.c cpu/shares.c cpu/isa/portable.c)
add_subdirectory(cuda)

# Only these files may use the wider instructions: the rest must run on any processor.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_sources(lockstep PRIVATE cpu/isa/avx2.c cpu/isa/avx512.c)
  set_source_files_properties(cpu/isa/avx2.c TARGET_DIRECTORY lockstep
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(cpu/isa/avx512.c TARGET_DIRECTORY lockstep
    PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx2;-mfma")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  target_sources(lockstep PRIVATE cpu/isa/neon.c)
endif()

# Unrolled kernels take minutes to compile with every check. The portable ones, from the same
# source, take all checks and are not unrolled; the others keep the address checks.
if(LOCKSTEP_SANITIZE)
  set_property(SOURCE cpu/isa/portable.c TARGET_DIRECTORY lockstep
    APPEND PROPERTY COMPILE_OPTIONS -O1 -DLK_COMPACT_KERNELS)
  set_property(SOURCE cpu/isa/avx2.c cpu/isa/avx512.c cpu/isa/neon.c TARGET_DIRECTORY lockstep
    APPEND PROPERTY COMPILE_OPTIONS -O1 -g1 -fno-sanitize=undefined)
  if(LOCKSTEP_FUZZ) # no target reaches them, and their coverage takes a quarter of an hour to compile
    set_property(SOURCE cpu/isa/avx2.c cpu/isa/avx512.c cpu/isa/neon.c TARGET_DIRECTORY lockstep
      APPEND PROPERTY COMPILE_OPTIONS -O0 -fno-sanitize=all -DLK_COMPACT_KERNELS)
  endif()
endif()
