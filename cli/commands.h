/* The commands. Each prints its result, and main reports its status. */
#ifndef LK_CLI_COMMANDS_H
#define LK_CLI_COMMANDS_H

#include <jansson.h>

#include "train/job.h"

/* Notes and progress for a person, on stderr. */
const lk_reporter *terminal_reporter(void);

/* The cores that this process may use, by its affinity and its cgroup's quota. */
int usable_cores(void);
/* --threads, or else all those cores. */
int threads_for(const lk_options *options);
/* Bytes of memory, by what is installed and its cgroup's limit. */
int64_t usable_memory(void);

/* These run in one process, and their options are already complete. */
lk_status command_plan(lk_options *options);
lk_status command_generate(lk_options *options);
lk_status command_tokenize(lk_options *options);
lk_status command_report(lk_options *options);

/* These run on every rank of a job. */
typedef lk_status job_command(lk_job *job);
job_command command_train, command_eval;

/* Joins the job, or is one by itself, and runs the command. `parsed` is how reading the flags went
 * on this rank; `arguments` is NULL if the options are complete already. Rank 0 prints any failure.
 * Returns the exit status. */
int run_as_rank(job_command *command, lk_options *options, lk_status parsed, char **arguments);

/* Set in the environment of the ranks that launch_ranks starts. */
#define LAUNCHED_VARIABLE "LOCKSTEP_LAUNCHED"

/* Starts the ranks through mpiexec, with the same arguments. Returns the exit status. */
int launch_ranks(const lk_options *options, char **arguments);

/* From now on Ctrl-C, SIGTERM, SIGHUP and SIGUSR1 only ask to stop. A second Ctrl-C ends the
 * process, or if deferred makes the stop urgent. */
void catch_stop_requests(bool defer_second_interrupt);
bool stop_was_requested(void);
bool stop_is_urgent(void);
/* The parent has sent SIGTERM. If that is mpiexec, SIGKILL follows in a second. */
bool parent_is_ending_job(void);
/* Dies of SIGINT, so that a shell script around the program stops too. */
void end_as_interrupted(void);

/* On one line of stdout. Takes over the reference. */
lk_status print_json(json_t *value);

/* Prints a failure, and gives the exit status for it. */
int conclude(lk_status status);
int exit_status_of(lk_status status);

#endif
