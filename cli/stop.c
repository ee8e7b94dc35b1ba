#include <signal.h>
#include <unistd.h>

#include "commands.h"

/* A signal handler can reach nothing but globals. */
static volatile sig_atomic_t requested, interrupted;

static void note_request(int number) {
    static const char hint[] = "\nsaving at the end of this step; Ctrl-C again stops at once\n";
    requested = 1;
    if (number != SIGINT) return;
    if (interrupted) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
        return;
    }
    interrupted = 1;
    ssize_t written = write(STDERR_FILENO, hint, sizeof hint - 1);
    (void)written;
}

void catch_stop_requests(void) {
    struct sigaction action = {.sa_handler = note_request, .sa_flags = SA_RESTART};
    struct sigaction on_hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGHUP, NULL, &on_hangup);
    if (on_hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, NULL); /* unless under nohup */
}

bool stop_was_requested(void) {
    return requested != 0;
}
