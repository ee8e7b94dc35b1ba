target_sources(lockstep PRIVATE scratch.c)

# The tests' emulation compiles these too, also where there is no nvcc.
set(gpu_sources blas.c device.c failures.c head.c linear.c memory.c
  attention.cu cross_entropy.cu flash_attention.cu flat.cu norm.cu rows.cu sums.cu)
list(TRANSFORM gpu_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_property(GLOBAL APPEND PROPERTY LOCKSTEP_GPU_SOURCES ${gpu_sources})

if(LOCKSTEP_HAS_CUDA)
  target_sources(lockstep PRIVATE ${gpu_sources})
  target_link_libraries(lockstep PRIVATE CUDA::cudart_static)
  set_property(SOURCE blas.c TARGET_DIRECTORY lockstep
    PROPERTY COMPILE_DEFINITIONS LK_CUDA_LIBRARY_FOLDER="${CUDAToolkit_LIBRARY_DIR}")
else()
  target_sources(lockstep PRIVATE absent.c)
endif()
