/* Pending signals, and the choice of a thread to take each. */
#include "hle/linux/signals/signals.h"

enum {
    MAX_QUEUED_SIGNALS = 1 << 20 /* whatever RLIMIT_SIGPENDING allows */
};

typedef struct QueuedSignal {
    TAILQ_ENTRY(QueuedSignal) link;
    siginfo_t info;
} QueuedSignal;

bool signal_is_ignored(const Process *process, int signal)
{
    const GuestAddr handler = process->actions[signal].handler;
    return handler == HANDLER_IGNORE ||
           (handler == HANDLER_DEFAULT && (SIGNAL_BIT(signal) & HARMLESS_SIGNALS));
}

static SignalSet accepted_by(const Thread *thread)
{
    return ~thread->blocked | thread->awaited;
}

void signals_choose_threads(Process *process, SignalSet signals)
{
    for (Thread *thread = TAILQ_FIRST(&process->threads); thread && signals;
         thread = TAILQ_NEXT(thread, link)) {
        thread->offered |= signals & accepted_by(thread);
        if (signals & accepted_by(thread))
            call_wake(thread);
        signals &= ~accepted_by(thread);
    }
}

int signal_send(Process *process, Thread *thread, const siginfo_t *info)
{
    const SignalSet bit = SIGNAL_BIT(info->si_signo);
    const Thread *receiver = thread ? thread : TAILQ_FIRST(&process->threads);
    PendingSignals *pending = thread ? &thread->pending : &process->pending;
    if (bit & (STOP_SIGNALS | SIGNAL_BIT(SIGCONT)))
        signals_discard_everywhere(process,
                                   bit & STOP_SIGNALS ? SIGNAL_BIT(SIGCONT) : STOP_SIGNALS);
    if (!receiver || (signal_is_ignored(process, info->si_signo) && !(receiver->blocked & bit)))
        return 0;
    if (info->si_signo < FIRST_REALTIME_SIGNAL && (pending->set & bit))
        return 0;
    if (info->si_signo >= FIRST_REALTIME_SIGNAL && process->queued_signals >= MAX_QUEUED_SIGNALS)
        return -EAGAIN;

    QueuedSignal *queued = ARENA_NEW(process->arena, QueuedSignal);
    queued->info = *info;
    TAILQ_INSERT_TAIL(&pending->queue, queued, link);
    pending->set |= bit;
    process->queued_signals++;
    if (!thread)
        signals_choose_threads(process, bit);
    else if (bit & accepted_by(thread))
        call_wake(thread);
    signalfds_update(process, thread);
    return 0;
}

static void remove_queued(Process *process, PendingSignals *pending, QueuedSignal *queued)
{
    TAILQ_REMOVE(&pending->queue, queued, link);
    arena_free(process->arena, queued);
    process->queued_signals--;
}

static QueuedSignal *find_from(QueuedSignal *queued, int signal)
{
    while (queued && queued->info.si_signo != signal)
        queued = TAILQ_NEXT(queued, link);
    return queued;
}

static bool take_from(Process *process, PendingSignals *pending, SignalSet wanted, siginfo_t *info)
{
    wanted &= pending->set;
    if (!wanted)
        return false;
    const int signal =
        __builtin_ctzll(wanted & FAULT_SIGNALS ? wanted & FAULT_SIGNALS : wanted) + 1;
    QueuedSignal *queued = find_from(TAILQ_FIRST(&pending->queue), signal);
    *info = queued->info;
    if (!find_from(TAILQ_NEXT(queued, link), signal))
        pending->set &= ~SIGNAL_BIT(signal);
    remove_queued(process, pending, queued);
    return true;
}

bool signal_take(Thread *thread, SignalSet wanted, siginfo_t *info)
{
    Process *process = thread->process;
    if (!take_from(process, &thread->pending, wanted, info) &&
        !take_from(process, &process->pending, wanted, info))
        return false;
    thread->offered &= process->pending.set;
    signalfds_update(process, thread);
    return true;
}

siginfo_t *signal_find_timer(Process *process, Thread *thread, int timer)
{
    PendingSignals *pending = thread ? &thread->pending : &process->pending;
    for (QueuedSignal *queued = TAILQ_FIRST(&pending->queue); queued;
         queued = TAILQ_NEXT(queued, link)) {
        if (queued->info.si_code == SI_TIMER && queued->info.si_timerid == timer)
            return &queued->info;
    }
    return NULL;
}

void signals_discard(Process *process, PendingSignals *pending, SignalSet unwanted)
{
    pending->set &= ~unwanted;
    for (QueuedSignal *queued = TAILQ_FIRST(&pending->queue), *next; queued; queued = next) {
        next = TAILQ_NEXT(queued, link);
        if (SIGNAL_BIT(queued->info.si_signo) & unwanted)
            remove_queued(process, pending, queued);
    }
}

void signals_discard_everywhere(Process *process, SignalSet unwanted)
{
    signals_discard(process, &process->pending, unwanted);
    for (Thread *thread = TAILQ_FIRST(&process->threads); thread && process->queued_signals;
         thread = TAILQ_NEXT(thread, link))
        signals_discard(process, &thread->pending, unwanted);
}

void signals_set_mask(Thread *thread, SignalSet blocked)
{
    const SignalSet given_up = blocked & ~thread->blocked & thread->process->pending.set;
    thread->offered |= thread->blocked & ~blocked & thread->process->pending.set;
    thread->blocked = blocked & ~UNBLOCKABLE_SIGNALS;
    signals_choose_threads(thread->process, given_up);
}

const Layout *siginfo_layout(const siginfo_t *info)
{
    if (info->si_code <= SI_USER || info->si_code >= SI_KERNEL)
        return info->si_code == SI_SIGIO ? &layout_siginfo_poll : &layout_siginfo_sender;
    if (info->si_signo == SIGCHLD)
        return &layout_siginfo_child;
    return SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS ? &layout_siginfo_fault
                                                      : &layout_siginfo_poll;
}
