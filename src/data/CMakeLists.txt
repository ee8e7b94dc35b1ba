target_sources(lockstep_trainer PRIVATE
  added_tokens.c buffer.c cache.c chunk.c corpus.c dataset.c encoder.c export.c inputs.c
  json_lines.c merges.c npy.c shuffle.c splitter.c text_reader.c text_writer.c token_file.c
  tokenizer.c tokenizer_json.c tokenizer_pipeline.c unicode.c unicode_versions.c)
