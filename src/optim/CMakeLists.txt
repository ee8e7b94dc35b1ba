target_sources(lockstep PRIVATE rules.c)
