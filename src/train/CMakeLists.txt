target_sources(lockstep_trainer PRIVATE
  advice.c engine.c estimate.c evaluate.c feed.c forecast.c job.c loop.c metrics.c prepare.c recipe.c
  resume.c run_folder.c run_state.c save.c sources.c start.c trace.c train.c workload.c)
target_sources(lockstep_trainer PRIVATE job_record.c snapshot.c tensorboard.c)
