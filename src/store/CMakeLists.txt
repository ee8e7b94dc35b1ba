target_sources(lockstep PRIVATE safetensors.c)
target_sources(lockstep PRIVATE
  checkpoint_load.c checkpoint_manifest.c checkpoint_save.c checkpoint_tensors.c)
