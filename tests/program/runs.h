/* Inputs for the program, and checks on the run folders that it writes. */
#ifndef LK_TESTS_RUNS_H
#define LK_TESTS_RUNS_H

#include <jansson.h>

#include "jobs.h"

/* Text with enough pattern for the loss to fall. */
void write_words(const char *path, uint64_t seed, int count);

/* The result lasts until the end of the test. */
const char *text_of(const char *path);
__attribute__((format(printf, 1, 2))) const char *formatted(const char *format, ...);

/* The caller releases these. A file of JSON lines becomes an array. */
json_t *parse_json(const char *text);
json_t *json_lines_of(const char *run, const char *name);

/* A member that must be there. */
double number_in(const json_t *object, const char *key);

/* One figure of metrics.jsonl; steps count from 1. */
double metric(const char *run, int64_t step, const char *key);

bool same_bytes(const char *path, const char *other);
bool same_model(const char *run, const char *other);

/* The same model, last checkpoint, and metrics other than times and bytes. */
void assert_same_run(const char *run, const char *expected);

/* The names in a run's checkpoints folder, in order, each followed by a space. */
const char *checkpoints_of(const char *run);

/* A digest of the names, contents and times of change of all files below a folder. */
uint64_t folder_digest(const char *folder);

void copy_folder(const char *from, const char *to);

#endif
