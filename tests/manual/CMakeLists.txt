# `./dev manual` asks this whether the options that the manual shows are valid.
add_executable(check_options check_options.c)
target_link_libraries(check_options PRIVATE lockstep_trainer)
