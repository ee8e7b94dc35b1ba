target_sources(lockstep PRIVATE muon.c rules.c)
