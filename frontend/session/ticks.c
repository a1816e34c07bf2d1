/* The interval timer behind the ticks, and the signals that are taken back from the guest. */
#include "frontend/session/ticks.h"

#include "frontend/process/termination.h"

#include <sys/time.h>

static Scheduler *volatile running;
static volatile uint64_t count;

static void on_tick(int number)
{
    (void)number;
    count++;
    if (running)
        scheduler_pause(running);
}

static void on_termination(void *context, int signal_number)
{
    (void)context;
    on_tick(signal_number);
}

void ticks_stop(void)
{
    (void)setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

void ticks_start(void)
{
    static const int usual[] = {SIGCHLD, SIGTSTP, SIGCONT, SIGWINCH, SIGQUIT};
    const struct timeval period = {0, TICK_NS / 1000};
    termination_catch(on_termination, NULL);
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        (void)signal(usual[i], SIG_DFL);
    (void)sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_ONSTACK},
                    NULL);
    (void)setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

uint64_t ticks_count(void)
{
    return count;
}

void ticks_pause(Scheduler *scheduler)
{
    running = scheduler;
}
