# Finds MPI, and the mpiexec that belongs to it.
#
# FindMPI takes the first mpiexec on the PATH, whichever MPI's compiler was chosen. On Debian that
# one is also a link, which moves when another MPI becomes the default. Under the wrong mpiexec,
# every process believes that it is the only rank.
include(CheckSymbolExists)

set(mpiexec_was_chosen "${MPIEXEC_EXECUTABLE}")
find_package(MPI REQUIRED COMPONENTS C)

function(lockstep_match_mpiexec)
  set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
  set(CMAKE_REQUIRED_QUIET ON)
  check_symbol_exists(OPEN_MPI mpi.h LOCKSTEP_OPEN_MPI)
  set(name mpiexec.mpich)
  if(LOCKSTEP_OPEN_MPI)
    set(name mpiexec.openmpi)
  endif()
  get_filename_component(folder "${MPI_C_COMPILER}" DIRECTORY)
  foreach(candidate "${folder}/${name}" "${folder}/mpiexec")
    if(EXISTS "${candidate}")
      set_property(CACHE MPIEXEC_EXECUTABLE PROPERTY VALUE "${candidate}")
      return()
    endif()
  endforeach()
endfunction()

if(LOCKSTEP_PROGRAM AND NOT mpiexec_was_chosen)
  lockstep_match_mpiexec()
endif()
