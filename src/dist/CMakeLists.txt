target_sources(lockstep PRIVATE
  create.c footprint.c micro_batch.c pipeline.c plan.c schedule.c step.c transfer.c update.c)
