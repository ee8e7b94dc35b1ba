# A project that has only C++, against each installed library.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES CXX)

find_package(lockstep 99 QUIET)
if(lockstep_FOUND)
  message(FATAL_ERROR "a version that does not exist was found")
endif()
find_package(lockstep REQUIRED)
find_package(lockstep REQUIRED) # as a second dependency of the project would

foreach(library lockstep static)
  add_executable(with_${library} main.cpp)
  target_link_libraries(with_${library} PRIVATE lockstep::${library})
endforeach()
