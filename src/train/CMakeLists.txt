target_sources(lockstep_trainer PRIVATE
  advice.c announce.c engine.c estimate.c evaluate.c feed.c finish.c forecast.c job.c job_record.c
  loop.c measure.c metrics.c prepare.c recipe.c resume.c run_folder.c run_state.c save.c snapshot.c
  sources.c start.c tensorboard.c trace.c train.c workload.c)
