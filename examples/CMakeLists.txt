# Part of Lockstep's build, and also a project of its own against an installed Lockstep.
cmake_minimum_required(VERSION 3.18)
project(regression LANGUAGES C)

if(NOT TARGET lockstep::lockstep)
  find_package(lockstep 0.1 REQUIRED)
endif()
add_executable(regression regression.c)
target_link_libraries(regression PRIVATE lockstep::lockstep)
