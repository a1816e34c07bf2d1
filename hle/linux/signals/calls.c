/* The system calls that set up, send and wait for signals. */
#include "hle/linux/base/ids.h"
#include "hle/linux/base/limits.h"
#include "hle/linux/signals/signals.h"

/* Others do not read back, which is how a program learns what its kernel has. */
static const uint64_t known_flags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK |
                                    SA_RESTART | SA_NODEFER | SA_RESETHAND | GUEST_SA_RESTORER;

int64_t sys_rt_sigaction(Call *call)
{
    Process *process = call->process;
    const int64_t signal = call->arg[0];
    const SignalAction *wanted = call->data[1];
    if (call->arg[3] != sizeof(SignalSet) || signal < 1 || signal > SIGNAL_COUNT ||
        (wanted && (SIGNAL_BIT(signal) & UNBLOCKABLE_SIGNALS)))
        return -EINVAL;
    SignalAction *action = &process->actions[signal];
    if (call->data[2])
        *(SignalAction *)call->data[2] = *action;
    /* On Linux the tracer has actions of its own, so it must not change the program's. */
    if (!wanted || call->thread->tracing.is_tracer)
        return 0;
    *action = *wanted;
    action->flags &= known_flags;
    action->mask &= ~UNBLOCKABLE_SIGNALS;
    host_signals_follow_action(process, signal);
    if (signal_is_ignored(process, signal))
        signals_discard_everywhere(process, SIGNAL_BIT(signal));
    return 0;
}

int64_t sys_rt_sigprocmask(Call *call)
{
    Thread *thread = call->thread;
    const SignalSet *given = call->data[1];
    const int64_t how = call->arg[0];
    if (call->arg[3] != sizeof(SignalSet) || (given && (how < SIG_BLOCK || how > SIG_SETMASK)))
        return -EINVAL;
    if (call->data[2])
        *(SignalSet *)call->data[2] = thread->blocked;
    if (given)
        signals_set_mask(thread, how == SIG_BLOCK     ? thread->blocked | *given
                                 : how == SIG_UNBLOCK ? thread->blocked & ~*given
                                                      : *given);
    return 0;
}

int64_t sys_rt_sigpending(Call *call)
{
    const Thread *thread = call->thread;
    if (call->arg[1] != sizeof(SignalSet))
        return -EINVAL;
    *(SignalSet *)call->data[0] =
        (thread->pending.set | call->process->pending.set) & thread->blocked;
    return 0;
}

int64_t signals_await(Call *call, SignalSet wanted, int64_t interrupted)
{
    Thread *thread = call->thread;
    call->awaits_signal = true;
    const int64_t result = call_wait(call, NULL, 0, interrupted);
    if (result != RESULT_PARKED)
        return result;
    thread->awaited = wanted;
    /* call_wait has collected the host's signals. */
    if ((thread->pending.set | call->process->pending.set) & wanted)
        call_wake(thread);
    return result;
}

int64_t sys_pause(Call *call)
{
    return signals_await(call, 0, -EINTR);
}

int64_t sys_rt_sigsuspend(Call *call)
{
    const int error = signals_mask_for_call(call, call->data[0], call->arg[1]);
    return error ? error : sys_pause(call);
}

int64_t sys_rt_sigtimedwait(Call *call)
{
    const SignalSet wanted = *(SignalSet *)call->data[0] & ~UNBLOCKABLE_SIGNALS;
    siginfo_t info;
    call->thread->awaited = 0;
    if (call->arg[3] != sizeof(SignalSet) || !call_set_timespec(call, call->data[2]))
        return -EINVAL;
    if (!signal_take(call->thread, wanted, &info))
        return call_timed_out(call) ? -EAGAIN : signals_await(call, wanted, -EINTR);
    if (call->arg[1] &&
        layout_write(call->process, siginfo_layout(&info), call->arg[1], &info) != 0)
        return -EFAULT;
    return info.si_signo;
}

/* To our own process, or with a `tid` one of its threads. */
static int64_t send_inside(Call *call, int tid, int64_t signal, int code, const siginfo_t *given)
{
    Process *process = call->process;
    Thread *thread = tid ? thread_with_id(process, tid) : NULL;
    if (tid < 0 || signal < 0 || signal > SIGNAL_COUNT)
        return -EINVAL;
    if (tid && !thread)
        return -ESRCH;
    siginfo_t info = given ? *given : (siginfo_t){.si_code = code};
    info.si_signo = signal;
    if (!given) {
        info.si_pid = process_id(process);
        info.si_uid = CALL_HOST(call, getuid, 0);
    }
    /* kill never fails for this reason. */
    if (signal >= FIRST_REALTIME_SIGNAL && info.si_code != SI_USER &&
        process->queued_signals >= limit_get(process, RLIMIT_SIGPENDING).soft)
        return -EAGAIN;
    if (signal == SIGKILL)
        scheduler_end(process->scheduler, OUTCOME_CRASH, SIGKILL);
    return signal ? signal_send(process, thread, &info) : 0;
}

static bool is_own_process(const Call *call)
{
    return call->host[0] == call->process->host_pid;
}

int64_t sys_kill(Call *call)
{
    if (is_own_process(call) || thread_with_id(call->process, call->arg[0]))
        return send_inside(call, 0, call->arg[1], SI_USER, NULL);
    return CALL_HOST(call, kill, call->host[0], call->arg[1]);
}

int64_t sys_tkill(Call *call)
{
    if (thread_with_id(call->process, call->arg[0]))
        return send_inside(call, call->arg[0], call->arg[1], SI_TKILL, NULL);
    return CALL_HOST(call, tkill, call->arg[0], call->arg[1]);
}

int64_t sys_tgkill(Call *call)
{
    if (is_own_process(call) && call->arg[1])
        return send_inside(call, call->arg[1], call->arg[2], SI_TKILL, NULL);
    return CALL_HOST(call, tgkill, call->host[0], call->arg[1], call->arg[2]);
}

int64_t sys_rt_sigqueueinfo(Call *call)
{
    if (is_own_process(call))
        return send_inside(call, 0, call->arg[1], 0, call->data[2]);
    return CALL_HOST(call, rt_sigqueueinfo, call->host[0], call->arg[1], call->data[2]);
}

int64_t sys_rt_tgsigqueueinfo(Call *call)
{
    if (is_own_process(call) && call->arg[1])
        return send_inside(call, call->arg[1], call->arg[2], 0, call->data[3]);
    return CALL_HOST(call, rt_tgsigqueueinfo, call->host[0], call->arg[1], call->arg[2],
                     call->data[3]);
}
