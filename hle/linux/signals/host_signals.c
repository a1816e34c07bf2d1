/*
 * The host's signals. We catch them all and block none, and the guest's own masks and actions
 * then decide. Handlers belong to the host process, so this state is global.
 */
#include "core/memory/direct.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/signals/signals.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum {
    INBOX_SIZE = 1024,
    WAKEUP_SIGNAL = SIGURG,
    WAKEUP_NS = 2 * 1000 * 1000
};

/* The host kernel itself acts differently when these are ignored. */
#define IGNORED_ON_HOST (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

/* faultline has handlers of its own for these, which pass on the ones that a process sent. */
#define SHARED_WITH_US (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(HOST_OWN_SIGNAL))

static Scheduler *volatile listener;
static siginfo_t inbox[INBOX_SIZE];
static atomic_uint arrived, collected;
static volatile sig_atomic_t blocking;
static bool has_wakeup_timer;
static timer_t wakeup_timer;
static struct sigaction before_exec[SIGNAL_COUNT + 1];

/* The signal may have come just before the host call began, which would then sleep through it. */
static void interrupt_call_later(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = WAKEUP_SIGNAL};
    if (!has_wakeup_timer)
        has_wakeup_timer = timer_create(CLOCK_MONOTONIC, &event, &wakeup_timer) == 0;
    if (has_wakeup_timer)
        timer_settime(wakeup_timer, 0, &(struct itimerspec){.it_value.tv_nsec = WAKEUP_NS}, NULL);
}

static void receive(const siginfo_t *info)
{
    const int saved_errno = errno;
    const bool is_wakeup = info->si_signo == WAKEUP_SIGNAL && info->si_code == SI_TIMER;
    if (!is_wakeup && listener && arrived - collected < INBOX_SIZE) {
        inbox[arrived % INBOX_SIZE] = *info;
        arrived++;
        scheduler_notify(listener);
    }
    if (blocking && arrived != collected)
        interrupt_call_later();
    errno = saved_errno;
}

static void set_host_action(int signal, void (*handler)(int))
{
    sigaction(signal, &(struct sigaction){.sa_handler = handler}, NULL);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    (void)context;
    const bool own_fault = (SIGNAL_BIT(signal) & FAULT_SIGNALS) && info->si_code > SI_USER;
    if (own_fault || !listener) {
        set_host_action(signal, SIG_DFL);
        raise(signal);
    } else {
        receive(info);
    }
}

/* Our libc keeps the first real-time signals for itself. */
static bool can_be_caught(int signal)
{
    return !(SIGNAL_BIT(signal) & UNBLOCKABLE_SIGNALS) &&
           (signal < FIRST_REALTIME_SIGNAL || signal >= SIGRTMIN);
}

static void catch_signal(int signal, int flags, struct sigaction *earlier)
{
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | flags};
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, earlier);
}

void host_signals_follow_action(Process *process, int signal)
{
    const SignalAction *action = &process->actions[signal];
    if (!(SIGNAL_BIT(signal) & IGNORED_ON_HOST))
        return;
    if (action->handler == HANDLER_IGNORE)
        set_host_action(signal, SIG_IGN);
    else
        catch_signal(signal, (int)action->flags & (SA_NOCLDSTOP | SA_NOCLDWAIT), NULL);
}

static SignalSet swap_mask(SignalSet blocked)
{
    SignalSet earlier = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, &earlier, sizeof blocked);
    return earlier;
}

void host_signals_set_mask(SignalSet blocked)
{
    swap_mask(blocked);
}

SignalSet host_signals_inherit(Process *process)
{
    SignalSet blocked = 0;
    siginfo_t info;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    const SignalSet shared = SHARED_WITH_US, held = blocked & shared;
    for (SignalSet left = shared; left; left &= left - 1) {
        const int signal = __builtin_ctzll(left) + 1;
        struct sigaction action;
        if (sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            process->actions[signal].handler = HANDLER_IGNORE;
    }
    collected = arrived;
    while (held && arrived - collected < INBOX_SIZE &&
           syscall(SYS_rt_sigtimedwait, &held, &info, &(struct timespec){0}, sizeof held) > 0)
        inbox[arrived++ % INBOX_SIZE] = info;
    return blocked;
}

void host_signals_start(Thread *first)
{
    Process *process = first->process;
    listener = process->scheduler;
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        struct sigaction earlier;
        if (!can_be_caught(signal) || (SIGNAL_BIT(signal) & SHARED_WITH_US))
            continue;
        catch_signal(signal, 0, &earlier);
        if (earlier.sa_handler == SIG_IGN) {
            process->actions[signal].handler = HANDLER_IGNORE;
            host_signals_follow_action(process, signal);
        }
    }
    host_fault_set_sent_handler(receive);
    host_share_own_signal(receive);
    swap_mask(0);
    host_signals_collect(process, first);
}

/* From here on a signal has its default effect. */
void host_signals_stop(void)
{
    listener = NULL;
    host_fault_set_sent_handler(NULL);
    host_share_own_signal(NULL);
    if (has_wakeup_timer)
        timer_delete(wakeup_timer);
    has_wakeup_timer = false;
    set_host_action(SIGCHLD, SIG_DFL);
}

void host_signals_collect(Process *process, Thread *current)
{
    while (collected != arrived) {
        siginfo_t info = inbox[collected % INBOX_SIZE];
        collected++;
        const bool from_write = (info.si_signo == SIGPIPE || info.si_signo == SIGXFSZ) &&
                                info.si_pid == process->host_pid;
        if (info.si_code == SI_USER || info.si_code == SI_TKILL)
            info.si_pid = pid_from_host(process, info.si_pid);
        signal_send(process, from_write ? current : NULL, &info);
    }
}

void host_signals_before_fork(void)
{
    swap_mask(~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)));
}

void host_signals_after_fork(bool in_child)
{
    if (in_child) {
        collected = arrived;
        has_wakeup_timer = false;
    }
    swap_mask(0);
}

void host_signals_before_exec(Thread *thread)
{
    Process *process = thread->process;
    swap_mask(thread->blocked);
    host_signals_collect(process, thread);
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        const bool ignored = process->actions[signal].handler == HANDLER_IGNORE;
        if (!can_be_caught(signal))
            continue;
        sigaction(signal, NULL, &before_exec[signal]);
        /* One that arrives from now on must not be lost in our inbox. */
        if (ignored || !(SIGNAL_BIT(signal) & SHARED_WITH_US))
            set_host_action(signal, ignored ? SIG_IGN : SIG_DFL);
    }
    host_signals_collect(process, thread);
    siginfo_t info;
    while (signal_take(thread, ~SIGNAL_BIT(HOST_OWN_SIGNAL) | thread->blocked, &info))
        HOST_CALL(process->host, SYS_rt_sigqueueinfo, process->host_pid, info.si_signo, &info);
}

void host_signals_after_failed_exec(void)
{
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        if (can_be_caught(signal))
            sigaction(signal, &before_exec[signal], NULL);
    }
    swap_mask(0);
}

void host_signals_suspend(Process *process, int signal)
{
    set_host_action(signal, SIG_DFL);
    HOST_CALL(process->host, SYS_kill, process->host_pid, signal);
    catch_signal(signal, 0, NULL);
}

long host_signals_block_in(Host *host, long number, const long arguments[MAX_ARGUMENTS])
{
    blocking = true;
    const long result = arrived == collected ? host_call(host, number, arguments) : -EINTR;
    blocking = false;
    return result;
}
