target_sources(lockstep_trainer PRIVATE ../base/clock.c)
