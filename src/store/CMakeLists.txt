target_sources(lockstep PRIVATE safetensors.c)
