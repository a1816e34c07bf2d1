/* Keeps the search's time with the profiling timer, which other load on the host does not move. */
#include "core/debug/origin/history/time_limit.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    GRACE_SECONDS = 2, /* for the wording, once the time is up */
    MICROSECONDS = 1000 * 1000,
};

static Debugger *searching;

static void on_time_up(int signal_number)
{
    (void)signal_number;
    if (searching->is_out_of_time)
        _exit(1);
    searching->is_out_of_time = true;
    debugger_interrupt(searching);
}

static void set_timer(uint64_t microseconds)
{
    const struct timeval left = {(time_t)(microseconds / MICROSECONDS),
                                 (suseconds_t)(microseconds % MICROSECONDS)};
    setitimer(ITIMER_PROF, &(struct itimerval){{.tv_sec = GRACE_SECONDS}, left}, NULL);
}

void time_limit_start(Debugger *debugger, unsigned seconds)
{
    searching = debugger;
    sigaction(SIGPROF,
              &(struct sigaction){.sa_handler = on_time_up, .sa_flags = SA_ONSTACK | SA_RESTART},
              NULL);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPROF);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    set_timer((uint64_t)seconds * MICROSECONDS);
}

void time_limit_spend(uint64_t nanoseconds)
{
    struct itimerval timer;
    if (getitimer(ITIMER_PROF, &timer) != 0)
        return;
    const uint64_t left = (uint64_t)timer.it_value.tv_sec * MICROSECONDS + timer.it_value.tv_usec;
    if (nanoseconds / 1000 < left)
        set_timer(left - nanoseconds / 1000);
    else if (!searching->is_out_of_time && raise(SIGPROF) == 0)
        set_timer((uint64_t)GRACE_SECONDS * MICROSECONDS);
}
