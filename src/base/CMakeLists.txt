target_sources(lockstep PRIVATE
  arena.c clock.c elementary.c exact_sum.c files.c json.c random.c status.c tensor_table.c)
