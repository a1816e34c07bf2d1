/* Signals: sending, delivery to handlers, faults, and those that come from the host. */
#pragma once

#include "hle/linux/base/state.h"

#define SIGNAL_BIT(signal) ((SignalSet)1 << ((signal)-1))

enum {
    HANDLER_DEFAULT = 0,
    HANDLER_IGNORE = 1,
    FIRST_REALTIME_SIGNAL = 32,
    GUEST_SA_RESTORER = 0x04000000,
};
#define GUEST_SS_AUTODISARM (1U << 31)

#define UNBLOCKABLE_SIGNALS (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define STOP_SIGNALS                                                                               \
    (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))
#define HARMLESS_SIGNALS                                                                           \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))
#define FAULT_SIGNALS                                                                              \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) |         \
     SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSYS))

static inline bool signal_is_handled(const Process *process, int signal)
{
    return process->actions[signal].handler > HANDLER_IGNORE;
}

/* The signals that wait for this thread and that it does not block. */
static inline SignalSet signals_due(const Thread *thread)
{
    return (thread->pending.set | (thread->process->pending.set & thread->offered)) &
           ~thread->blocked;
}

/* queue.c */

/* `thread` is NULL for the whole process. 0, or -EAGAIN if too many are queued. */
int signal_send(Process *process, Thread *thread, const siginfo_t *info);
/* Takes the most urgent of `wanted`; false if there is none. */
bool signal_take(Thread *thread, SignalSet wanted, siginfo_t *info);
/* The queued signal of a POSIX timer, or NULL. */
siginfo_t *signal_find_timer(Process *process, Thread *thread, int timer);
void signals_discard(Process *process, PendingSignals *pending, SignalSet unwanted);
void signals_discard_everywhere(Process *process, SignalSet unwanted);
bool signal_is_ignored(const Process *process, int signal);
void signals_set_mask(Thread *thread, SignalSet blocked);
/* Offers each of the process's signals to the oldest thread that accepts it, as Linux does. */
void signals_choose_threads(Process *process, SignalSet signals);
const Layout *siginfo_layout(const siginfo_t *info);

/* deliver.c */

/* Whether a waiting call must give way to a signal. */
bool signals_interrupt(Thread *thread);
/* Blocks `*mask`, unless that is NULL, in place of the thread's own mask until the call ends. */
MUST_CHECK int signals_mask_for_call(Call *call, const SignalSet *mask, uint64_t size);
void signals_after_call(Thread *thread, bool interrupted);
void signals_deliver(Thread *thread);
/* Enters the handler or, if its frame cannot be written, ends the run. */
void signal_enter_handler(Thread *thread, const siginfo_t *info, const Fault *fault);
/* Ends the run as the signal would, with the guest's earlier fault as the cause if it is one. */
void signal_die(Thread *thread, int signal, Finding *finding);

/* calls.c */

/* As call_wait, until one of `wanted` is sent. */
int64_t signals_await(Call *call, SignalSet wanted, int64_t interrupted);

/* frame.c */

typedef struct SignalFrame {
    const siginfo_t *info;
    const Fault *fault; /* or NULL */
    SignalAction action;
    SignalSet blocked; /* what returning restores */
    SignalStack stack;
    GuestAddr interrupted_sp;
    GuestAddr address;
} SignalFrame;

GuestAddr frame_address_below(const Process *process, const SignalAction *action, GuestAddr top);
GuestAddr frame_restorer(const Process *process, const SignalAction *action);
/* Writes the frame and points the registers at the handler. */
MUST_CHECK bool frame_push(Thread *thread, const SignalFrame *frame);
/* Restores what the frame at SP holds. */
MUST_CHECK bool frame_pop(Thread *thread, bool has_info);

/* alternate_stack.c */

bool signal_stack_holds(const Thread *thread, GuestAddr sp);
/* As sigaltstack reports it. */
SignalStack signal_stack_state(const Thread *thread);
int signal_stack_set(Thread *thread, const SignalStack *stack);
/* Where a handler's frame goes: the top of the signal stack, or SP. */
GuestAddr signal_stack_enter(Thread *thread, const SignalAction *action);
void signal_stack_retire(Thread *thread);

/* faults.c */

/* False if the guest does not handle it. */
bool fault_offer(Thread *thread, const Fault *fault);
void fault_handler_returned(Thread *thread, GuestAddr frame);
/* Reports the fault that the thread is still dealing with; false if there is none. */
bool fault_report_unsurvived(Thread *thread);
void fault_forget(Thread *thread);

/* signalfd.c */

int64_t signalfd_read(Call *call, int fd, GuestAddr buffer, uint64_t size);
/* Makes each signalfd readable or not, after the pending signals have changed. */
void signalfds_update(Process *process, const Thread *thread);
/* In the child of a fork, whose signals are not its parent's. */
void signalfds_renew(Process *process);

/* host_signals.c */

/* Before the machine exists, as that takes some signals over. Gives the mask that we inherited. */
SignalSet host_signals_inherit(Process *process);
/* Catches the host's signals. The guest ignores those that we were started ignoring. */
void host_signals_start(Thread *first);
void host_signals_stop(void);
void host_signals_follow_action(Process *process, int signal);
/* Sends the guest those that have arrived. `current` may be NULL. */
void host_signals_collect(Process *process, Thread *current);
/* Around a fork, so that the child neither loses a signal nor gets one of its parent's. */
void host_signals_before_fork(void);
void host_signals_after_fork(bool in_child);
/* Around an exec: gives the host the guest's mask, and its ignored and pending signals. */
void host_signals_before_exec(Thread *thread);
void host_signals_after_failed_exec(void);
/* Stops the host process until it is continued. */
void host_signals_suspend(Process *process, int signal);
/* Blocks these on the host, where the terminal looks at the mask. */
void host_signals_set_mask(SignalSet blocked);
/* A host call that gives -EINTR for any signal not yet collected, however early it came. */
long host_signals_block_in(Host *host, long number, const long arguments[MAX_ARGUMENTS]);

/* wait.c */

/* Parks until a descriptor, the deadline or a wake; or gives `interrupted` if a signal is due. */
int64_t call_wait(Call *call, const struct pollfd *descriptors, size_t count, int64_t interrupted);
/* After a host call gave EINTR: lets the scheduler see to its cause, then tries again. */
int64_t call_try_again(Call *call, int64_t interrupted);

/* Whether nothing else needs the host thread, so that a host call may simply block. */
bool call_may_block(const Call *call);
int64_t call_block(Call *call, long number, const long arguments[MAX_ARGUMENTS]);

/*
 * A host call that may wait and cannot be polled. It must write only to call_scratch memory.
 * A retry gives its result.
 */
int64_t call_host_waiting(Call *call, long number, const long arguments[MAX_ARGUMENTS],
                          int64_t interrupted);

/* System calls */

Handler sys_sigaltstack;
Handler sys_rt_sigaction, sys_rt_sigprocmask, sys_rt_sigpending, sys_pause, sys_rt_sigsuspend,
    sys_rt_sigtimedwait, sys_kill, sys_tkill, sys_tgkill, sys_rt_sigqueueinfo,
    sys_rt_tgsigqueueinfo;
Handler sys_rt_sigreturn, sys_sigreturn;
Handler sys_signalfd4;
