/* Keeps the search's time with the profiling timer, which other load on the host does not move. */
#include "core/debug/origin/history/time_limit.h"

#include "core/base/clock.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    GRACE_SECONDS = 2, /* for the wording, once the time is up */
    MICROSECONDS = 1000 * 1000,
    NS_PER_MICROSECOND = 1000,
};

static Debugger *searching;
static uint64_t deadline_ns; /* on this process's CPU clock */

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
    deadline_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + seconds * SECOND_NS;
    set_timer((uint64_t)seconds * MICROSECONDS);
}

/* It does not ask the timer what is left, since that gains a tick each time that it is set. */
void time_limit_spend(uint64_t nanoseconds)
{
    deadline_ns -= min_u64(nanoseconds, deadline_ns);
    const uint64_t now = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (searching->is_out_of_time)
        return;
    if (now + NS_PER_MICROSECOND <= deadline_ns)
        set_timer((deadline_ns - now) / NS_PER_MICROSECOND);
    else if (raise(SIGPROF) == 0)
        set_timer((uint64_t)GRACE_SECONDS * MICROSECONDS);
}
