# The library as its users link it: lockstep::lockstep and lockstep::static. Nothing is compiled
# again for them; the shared library is made of the objects of `lockstep`.

# The functions that the public headers declare.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/lockstep/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(public_functions "")
foreach(header ${headers})
  file(STRINGS ${header} declarations REGEX "^[a-z].*[ *]lk_[a-z0-9_]+\\(")
  string(REGEX MATCHALL "lk_[a-z0-9_]+\\(" names "${declarations}")
  string(REPLACE "(" "" names "${names}")
  list(APPEND public_functions ${names})
endforeach()

set(version_script ${PROJECT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "{ global: @public_functions@; local: *; };\n" @ONLY)

# Until 1.0 a minor version may change the ABI, so it is part of the soname.
set(abi_version ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_library(lockstep_shared SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:lockstep>)
target_link_libraries(lockstep_shared PRIVATE lockstep) # for what that links
target_link_options(lockstep_shared PRIVATE LINKER:--version-script=${version_script}
  LINKER:--as-needed)
set_target_properties(lockstep_shared PROPERTIES
  OUTPUT_NAME lockstep LINKER_LANGUAGE C LINK_DEPENDS ${version_script}
  VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})

# They bring MPI along: lockstep/mpi.h needs it, and a program must use the same one.
function(lockstep_offer name library)
  add_library(lockstep_as_${name} INTERFACE)
  target_include_directories(lockstep_as_${name} INTERFACE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(lockstep_as_${name} INTERFACE ${library} MPI::MPI_C)
  add_library(lockstep::${name} ALIAS lockstep_as_${name})
endfunction()

lockstep_offer(static lockstep)
if(BUILD_SHARED_LIBS)
  lockstep_offer(lockstep lockstep_shared)
else()
  lockstep_offer(lockstep lockstep)
endif()
