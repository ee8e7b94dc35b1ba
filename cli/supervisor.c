#include "supervisor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "commands.h"
#include "relay.h"
#include "terminal.h"

/* Seconds. Starting MPI can take longer than a timeout that suits a step. A remark of mpiexec's
 * that no failure follows is a warning, and is shown after all. */
static const double least_start_time = 20, time_to_clean_up = 2, remark_delay = 10;

typedef struct supervised {
    pid_t mpiexec; /* also the session's id */
    int output;    /* its stderr; -1 once that has ended */
    relay relay;
    bool overdue, cancelled;
} supervised;

static void become_mpiexec(char **command, pid_t launcher, int output) {
    setsid();
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGINT, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGINT);
    if (getppid() != launcher) _exit(1);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0) dup2(nothing, STDIN_FILENO);
    dup2(output, STDERR_FILENO);
    execvp(command[0], command);
    tell_launcher(RECORD_RESULT, lk_fail(LK_IO_FAILED,
                                         "cannot start %s: %s; install MPI, or name its mpiexec in "
                                         "LOCKSTEP_MPIEXEC",
                                         command[0], strerror(errno)));
    _exit(1);
}

/* Waits a moment for output. Returns whether there was any. */
static bool relay_output(supervised *job, int milliseconds) {
    if (poll(&(struct pollfd){.fd = job->output, .events = POLLIN}, 1, milliseconds) <= 0) {
        if (terminal_columns() > 0) relay_show_open_line(&job->relay);
        return false;
    }
    char bytes[4096];
    ssize_t count = read(job->output, bytes, sizeof bytes);
    if (count > 0) relay_take(&job->relay, bytes, (size_t)count);
    if (count == 0) {
        close(job->output);
        job->output = -1;
    }
    return count > 0;
}

/* It is not reaped here, so that its id cannot pass to a stranger. */
static bool has_ended(pid_t child) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/* The local ranks, and the remote shells that a partition would leave hanging. */
static void kill_descendants(pid_t session) {
    DIR *processes = opendir("/proc");
    if (!processes) return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (process > 0 && process != session && getsid(process) == session) kill(process, SIGKILL);
    }
    closedir(processes);
}

/* Returns when mpiexec has ended, or must be. */
static void watch(supervised *job, double timeout) {
    relay *heard = &job->relay;
    double deadline = lk_clock_seconds() + timeout;
    double remarks_due = INFINITY;
    bool asked_to_stop = false;
    while (!has_ended(job->mpiexec) && !heard->lost && !job->overdue && !job->cancelled) {
        relay_output(job, 10);
        double now = lk_clock_seconds();
        bool running = heard->started && !heard->has_result && !heard->waiting.code;
        if (running) deadline = now + timeout;
        job->overdue = now > deadline;
        job->cancelled = stop_is_urgent() || (stop_was_requested() && !heard->started);
        if (running && stop_was_requested() && !asked_to_stop)
            asked_to_stop = kill(job->mpiexec, SIGUSR1) == 0;
        remarks_due = heard->remarks[0] ? fmin(remarks_due, now + remark_delay) : INFINITY;
        if (running && now > remarks_due) relay_show_remarks(heard);
    }
}

/* Returns mpiexec's wait status. Given the chance, it removes the job's shared memory files. */
static int end_job(supervised *job) {
    kill_descendants(job->mpiexec);
    kill(job->mpiexec, SIGINT);
    double deadline = lk_clock_seconds() + time_to_clean_up;
    while (!has_ended(job->mpiexec) && lk_clock_seconds() < deadline)
        relay_output(job, 10);
    kill(job->mpiexec, SIGKILL);
    kill_descendants(job->mpiexec);
    while (relay_output(job, 0)) {
    }
    if (job->output >= 0) close(job->output);
    relay_finish(&job->relay);
    int status = 0;
    waitpid(job->mpiexec, &status, 0);
    return status;
}

/* The word after `before` in the part of Open MPI's remarks that begins with `subject`. */
static lk_path quote(const char *remarks, const char *subject, const char *before) {
    const char *part = strstr(remarks, subject);
    const char *word = part ? strstr(part, before) : NULL;
    word = word ? word + strlen(before) : "";
    return lk_path_format("%.*s", (int)strcspn(word, " \n"), word);
}

/* From "process rank 1 with PID 0 on node HOST exited on signal 9". */
static lk_path name_dead_rank(const char *remarks) {
    lk_path host = quote(remarks, "process rank ", " on node ");
    if (!host.text[0]) return lk_path_format("a rank");
    return lk_path_format("rank %s on %s", quote(remarks, "process rank ", "rank ").text,
                          host.text);
}

static lk_status ended_by_signal(const char *who, int number, const lk_status *waiting) {
    return lk_fail(LK_COMM_FAILED, "%s was ended by signal %d (%s)%s%s%s", who, number,
                   strsignal(number), number == SIGKILL ? ", as happens when memory runs out" : "",
                   waiting->code ? "; " : "", waiting->message);
}

static lk_status explain(supervised *job, const char *mpiexec, int ending, double timeout) {
    relay *heard = &job->relay;
    if (heard->outcome.code) return heard->outcome;
    if (job->cancelled) {
        terminal_print(heard->started ? "stopped without saving" : "stopped before training began");
        return lk_ok();
    }
    int status = WIFEXITED(ending) ? WEXITSTATUS(ending) : 0;
    bool asked_too_late = heard->has_result && WIFSIGNALED(ending) && WTERMSIG(ending) == SIGUSR1;
    if (!job->overdue && WIFSIGNALED(ending) && !asked_too_late)
        return ended_by_signal(mpiexec, WTERMSIG(ending), &heard->waiting);
    if (!job->overdue && status > 128 && status < 128 + NSIG)
        return ended_by_signal(name_dead_rank(heard->remarks).text, status - 128, &heard->waiting);
    lk_path lost_host = quote(heard->remarks, "Remote daemon:", " on node ");
    if (heard->started && lost_host.text[0])
        return lk_fail(LK_COMM_FAILED, "the connection to the host %s was lost%s%s", lost_host.text,
                       heard->waiting.code ? "; " : "", heard->waiting.message);

    relay_show_remarks(heard); /* no rank has given a reason, so these are all there is */
    if (job->overdue)
        return lk_fail(LK_COMM_FAILED, "the ranks did not all %s within %g s; check the hosts",
                       heard->started ? "leave" : "start", timeout);
    if (status == 0 && heard->has_result) return lk_ok();
    if (!heard->started)
        return lk_fail(LK_COMM_FAILED,
                       "%s could not start the ranks (status %d); each host must be reachable "
                       "without a password, and have MPI and this program at the same paths",
                       mpiexec, status);
    return lk_fail(LK_COMM_FAILED, "%s ended the job with status %d%s%s", mpiexec, status,
                   heard->waiting.code ? "; " : "", heard->waiting.message);
}

lk_status supervise(char **command, double timeout) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return lk_fail_errno(LK_IO_FAILED, "cannot make a pipe");
    pid_t launcher = getpid();
    supervised job = {.mpiexec = fork(), .output = ends[0]};
    if (job.mpiexec == 0) become_mpiexec(command, launcher, ends[1]);
    lk_status status =
        job.mpiexec < 0 ? lk_fail_errno(LK_IO_FAILED, "cannot start %s", command[0]) : lk_ok();
    close(ends[1]);
    if (status.code) {
        close(ends[0]);
        return status;
    }
    timeout = fmax(timeout, least_start_time);
    watch(&job, timeout);
    int ending = end_job(&job);
    return explain(&job, command[0], ending, timeout);
}
