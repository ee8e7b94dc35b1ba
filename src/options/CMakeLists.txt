target_sources(lockstep_trainer PRIVATE
  complete.c flags.c help.c names.c options.c paths.c table.c values.c yaml_read.c yaml_write.c)
target_sources(lockstep_trainer PRIVATE completion.c man_page.c)
