/* --world-size and --hosts: runs mpiexec, and stands between it and the user's signals.
 *
 * mpiexec answers SIGINT and SIGTERM by killing its ranks a second later, too soon to save. So it
 * runs in a process group of its own, and a request to stop reaches it as SIGUSR1, which it passes
 * on. If this process dies, the kernel sends it SIGTERM. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/integers.h"
#include "comm/launch.h"
#include "commands.h"
#include "terminal.h"

enum { MOST_LAUNCH_WORDS = 24, CANNOT_EXECUTE = 127 };

/* "a:2,b:1": the ranks are spread evenly, in order, so rank 0 is on the first host. */
static char *host_slots(lk_arena *arena, const lk_text_list *hosts, int64_t world) {
    char *text = "";
    for (int i = 0; text && i < hosts->count; i++)
        text = lk_arena_format(arena, "%s%s%s:%" PRId64, text, i ? "," : "", hosts->items[i],
                               (world + hosts->count - 1 - i) / hosts->count);
    return text;
}

static lk_status build_command(lk_arena *arena, const lk_options *options, char **arguments,
                               char ***command) {
    int64_t world = lk_max(options->world_size, lk_max(1, options->hosts.count));
    int count = 0;
    while (arguments[count])
        count++;
    char **word = *command = lk_arena_allocate(arena, MOST_LAUNCH_WORDS + count, sizeof *word);
    char *program = lk_arena_allocate(arena, sizeof(lk_path), 1);
    char *ranks = lk_arena_format(arena, "%" PRId64, world);
    char *hosts = host_slots(arena, &options->hosts, world);
    if (!word || !program || !ranks || !hosts) return lk_out_of_memory();
    if (readlink("/proc/self/exe", program, sizeof(lk_path) - 1) < 0)
        return lk_fail_errno(LK_IO_FAILED, "cannot find this program's own path");

    *word++ = getenv("LOCKSTEP_MPIEXEC") ? getenv("LOCKSTEP_MPIEXEC") : LOCKSTEP_MPIEXEC;
    if (lk_built_with_open_mpi()) {
        /* By default it binds each of two ranks to one core, and that rank's threads with it. */
        static char *const words[] = {"--oversubscribe",
                                      "--bind-to",
                                      "none",
                                      "--quiet",
                                      "-x",
                                      LAUNCHED_VARIABLE,
                                      "-x",
                                      "LOCKSTEP_TERMINAL_COLUMNS"};
        word = mempcpy(word, words, sizeof words);
    }
    if (*hosts) {
        *word++ = lk_built_with_open_mpi() ? "--host" : "-hosts";
        *word++ = hosts;
    }
    *word++ = "-n";
    *word++ = ranks;
    *word++ = program;
    memcpy(word, arguments, (size_t)count * sizeof *word);
    return lk_ok();
}

/* Defaults only: what the user has set stays. */
static void prepare_environment(const lk_options *options) {
    setenv(LAUNCHED_VARIABLE, "1", 1);
    setenv("LOCKSTEP_TERMINAL_COLUMNS", lk_path_format("%d", terminal_columns()).text, 1);
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 0);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 0);
    if (options->hosts.count > 0) return;
    /* On one host there is no network to look for, which saves most of the start-up time. */
    setenv("OMPI_MCA_pml", "ob1", 0);
    setenv("OMPI_MCA_btl", "self,vader", 0);
}

static void become_mpiexec(char **command, pid_t launcher) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    signal(SIGTERM, SIG_DFL);
    if (getppid() != launcher) _exit(1);
    signal(SIGUSR1, SIG_IGN); /* until it has its own handler */
    signal(SIGTTOU, SIG_IGN); /* it writes to the terminal from the background */
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0) dup2(nothing, STDIN_FILENO);
    execvp(command[0], command);
    terminal_print("lockstep: cannot start %s: %s; install MPI, or name its mpiexec in "
                   "LOCKSTEP_MPIEXEC",
                   command[0], strerror(errno));
    _exit(CANNOT_EXECUTE);
}

/* Returns mpiexec's exit status, in the shell's manner. */
static int run_mpiexec(char **command) {
    pid_t launcher = getpid();
    pid_t child = fork();
    if (child < 0) return report(lk_fail_errno(LK_IO_FAILED, "cannot start %s", command[0]));
    if (child == 0) become_mpiexec(command, launcher);
    int status = 0;
    for (double asked = 0; waitpid(child, &status, WNOHANG) == 0; lk_sleep(0.01)) {
        /* Over and over, since ranks that are still starting cannot hear it. */
        if (!stop_was_requested() || lk_clock_seconds() < asked + 1) continue;
        kill(child, SIGUSR1);
        asked = lk_clock_seconds();
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int run_with_restarts(char **command, int64_t max_restarts) {
    for (int64_t restarts = 0;; restarts++) {
        int status = run_mpiexec(command);
        if (status == 0 || status == 2) return status;
        if (status == 128 + SIGUSR1 && stop_was_requested()) return 0; /* before it had begun */
        if (status > 128 && status < 128 + NSIG)
            terminal_print("lockstep: a rank was ended by signal %d (%s)%s", status - 128,
                           strsignal(status - 128),
                           status == 128 + SIGKILL ? ", as happens when memory runs out" : "");
        else if (status != 1 && status != CANNOT_EXECUTE)
            terminal_print("lockstep: %s failed with status %d", command[0], status);
        if (restarts == max_restarts || stop_was_requested() || status == CANNOT_EXECUTE) return 1;
        terminal_print("restart %" PRId64 " of %" PRId64 ", from the last checkpoint", restarts + 1,
                       max_restarts);
    }
}

int launch_ranks(const lk_options *options, char **arguments) {
    lk_arena arena = {0};
    char **command = NULL;
    lk_status status = build_command(&arena, options, arguments, &command);
    prepare_environment(options);
    if (options->command == LK_COMMAND_TRAIN) catch_stop_requests();
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, the exit status would be lost */
    int exit_status =
        status.code ? report(status) : run_with_restarts(command, options->max_restarts);
    lk_arena_free(&arena);
    return exit_status;
}
