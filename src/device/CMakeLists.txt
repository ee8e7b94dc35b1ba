target_sources(lockstep PRIVATE device.c host_memory.c
  reference/attention.c reference/flat.c reference/linear.c reference/reference.c reference/rows.c)
