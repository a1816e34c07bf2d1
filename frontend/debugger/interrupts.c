/*
 * Handles the signals that interrupt or end a debugging session. A Linux guest has handlers on all
 * signals, so ours stand in front and pass on what is its.
 */
#include "frontend/debugger/interrupts.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    REPEAT_NS = 10 * 1000 * 1000
};

static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGIO};

static struct sigaction earlier[NSIG];
static Debugger *target;
static pid_t owner;
static bool stays_at_interrupt;
static int listened = -1;
static volatile sig_atomic_t moving, interrupted;
static timer_t repeater;
static bool has_repeater;

static void act_by_default(int signal)
{
    struct sigaction ours;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    (void)raise(signal);
    sigaction(signal, &ours, NULL);
}

static void pass_on(int signal, siginfo_t *info, void *context)
{
    const struct sigaction *action = &earlier[signal];
    if (action->sa_handler == SIG_DFL)
        act_by_default(signal);
    else if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(signal, info, context);
    else if (action->sa_handler != SIG_IGN)
        action->sa_handler(signal);
}

/* Acknowledgements are no news: GDB sends one each time it tires of waiting for a reply. */
static bool socket_has_news(void)
{
    char waiting[256] = "";
    ssize_t size =
        listened < 0 ? -1 : recv(listened, waiting, sizeof waiting - 1, MSG_PEEK | MSG_DONTWAIT);
    return size < 0 ? listened >= 0 && errno != EAGAIN
                    : !size || strspn(waiting, "+-") < (size_t)size;
}

/* A signal that comes just before a host call blocks is lost on it, so a timer repeats it. */
static void repeat_every(long nanoseconds)
{
    const struct timespec period = {.tv_nsec = nanoseconds};
    if (has_repeater && getpid() == owner)
        (void)timer_settime(repeater, 0, &(struct itimerspec){period, period}, NULL);
}

static void interrupt(void)
{
    interrupted = true;
    if (moving) {
        debugger_interrupt(target);
        repeat_every(REPEAT_NS);
    }
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    const int saved_errno = errno;
    const bool is_guests =
        getpid() != owner || (moving && info->si_code <= SI_USER && info->si_pid == owner);
    if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &repeater) {
        if (moving)
            debugger_interrupt(target);
    } else if (!is_guests && signal == SIGIO && info->si_code > SI_USER &&
               info->si_fd == listened) {
        if (moving && socket_has_news())
            interrupt();
    } else if (!is_guests && signal == SIGINT && (moving || stays_at_interrupt)) {
        interrupt();
    } else if (is_guests || signal == SIGIO || earlier[signal].sa_handler == SIG_IGN) {
        pass_on(signal, info, context);
    } else {
        act_by_default(signal);
    }
    errno = saved_errno;
}

void interrupts_catch(Debugger *debugger, bool has_prompt)
{
    target = debugger;
    owner = getpid();
    stays_at_interrupt = has_prompt;
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaction(caught[i], &action, &earlier[caught[i]]);
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGIO, .sigev_value.sival_ptr = &repeater};
    event._sigev_un._tid = gettid();
    has_repeater = timer_create(CLOCK_MONOTONIC, &event, &repeater) == 0;
}

void interrupts_listen(int socket)
{
    listened = socket;
    (void)fcntl(socket, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()});
    (void)fcntl(socket, F_SETSIG, SIGIO); /* so that the signal names the socket */
    (void)fcntl(socket, F_SETFL, O_ASYNC);
}

void interrupts_release(void)
{
    if (listened >= 0)
        (void)fcntl(listened, F_SETFL, 0);
    listened = -1;
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaction(caught[i], &earlier[caught[i]], NULL);
}

bool interrupts_begin_move(void)
{
    moving = true;
    return !interrupted && !socket_has_news();
}

void interrupts_end_move(void)
{
    moving = false;
    if (interrupted)
        repeat_every(0);
}

bool interrupts_take(void)
{
    bool was = interrupted;
    interrupted = false;
    return was;
}
