/* What a pending signal does to the thread that takes it. */
#include "hle/linux/base/ids.h"
#include "hle/linux/base/limits.h"
#include "hle/linux/base/ordering.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/signals/signals.h"

#include <inttypes.h>

/* Does what needs no handler and ends nothing. False if the signal is not of that sort. */
static bool apply_if_harmless(Process *process, int signal)
{
    if (signal_is_ignored(process, signal))
        return true;
    if (signal_is_handled(process, signal) || !(SIGNAL_BIT(signal) & STOP_SIGNALS))
        return false;
    host_signals_suspend(process, signal);
    return true;
}

bool signals_interrupt(Thread *thread)
{
    Process *process = thread->process;
    host_signals_collect(process, thread);
    while (signals_due(thread)) {
        const int signal = __builtin_ctzll(signals_due(thread)) + 1;
        siginfo_t info;
        if (!apply_if_harmless(process, signal))
            return true;
        signal_take(thread, SIGNAL_BIT(signal), &info);
    }
    return false;
}

int signals_mask_for_call(Call *call, const SignalSet *mask, uint64_t size)
{
    Thread *thread = call->thread;
    if (!mask || thread->call_has_mask)
        return 0;
    if (size != sizeof *mask)
        return -EINVAL;
    thread->blocked_before_call = thread->blocked;
    thread->call_has_mask = true;
    signals_set_mask(thread, *mask);
    return 0;
}

static void end_call_mask(Thread *thread)
{
    if (thread->call_has_mask)
        signals_set_mask(thread, thread->blocked_before_call);
    thread->call_has_mask = false;
}

void signals_after_call(Thread *thread, bool interrupted)
{
    if (!interrupted)
        end_call_mask(thread);
    host_signals_collect(thread->process, thread);
    if (signals_due(thread))
        signals_deliver(thread);
    end_call_mask(thread);
}

void signal_die(Thread *thread, int signal, Finding *finding)
{
    Process *process = thread->process;
    if (finding && fault_report_unsurvived(thread)) {
        finding_free(finding);
    } else if (finding) {
        findings_add(process->machine, finding);
        findings_keep_latest(process->machine->findings);
    }
    scheduler_end(process->scheduler, OUTCOME_CRASH, signal);
}

/* Being terminated is no crash. Raising one of the signals that stand for a crash is. */
static void take_fatal_signal(Thread *thread, const siginfo_t *info)
{
    Process *process = thread->process;
    const int signal = info->si_signo;
    Finding *finding = NULL;
    if (SIGNAL_BIT(signal) & (FAULT_SIGNALS | SIGNAL_BIT(SIGABRT))) {
        limits_restore_host(process);
        finding = diagnose_abort(process->machine, thread->task->thread, "the program %s %s",
                                 info->si_pid == process_id(process) ? "raised" : "was sent",
                                 signal_name(signal));
    }
    signal_die(thread, signal, finding);
}

static void fail_to_deliver(Thread *thread, const siginfo_t *info, const Fault *why)
{
    Process *process = thread->process;
    if (info->si_signo != SIGSEGV && fault_offer(thread, why))
        return;
    limits_restore_host(process);
    Finding *finding = diagnose_fault(process->machine, thread->task->thread, why);
    finding_note(finding, "the kernel had no room for the frame of a handler for signal %d",
                 info->si_signo);
    signal_die(thread, SIGSEGV, finding);
}

void signal_enter_handler(Thread *thread, const siginfo_t *info, const Fault *fault)
{
    Process *process = thread->process;
    SignalAction *action = &process->actions[info->si_signo];
    if (thread->call.restartable && (action->flags & SA_RESTART))
        call_restart(thread);
    thread->call.restartable = false;

    const GuestAddr top = signal_stack_enter(thread, action);
    const SignalFrame frame = {
        .info = info,
        .fault = fault,
        .action = *action,
        .blocked = thread->call_has_mask ? thread->blocked_before_call : thread->blocked,
        .stack = signal_stack_state(thread),
        .interrupted_sp = thread->regs->sp,
        .address = frame_address_below(process, action, top),
    };
    Fault why = {.kind = FAULT_UNMAPPED,
                 .pc = thread->regs->pc,
                 .address = frame.address,
                 .access = ACCESS_WRITE,
                 .size = process->word_size};
    order_before_handler(thread);
    if (!machine_enter_handler(process->machine, thread->task->thread, frame.address,
                               frame_restorer(process, action), &why) ||
        !frame_push(thread, &frame)) {
        fail_to_deliver(thread, info, &why);
        return;
    }

    thread->call_has_mask = false;
    if (fault && thread->fault.finding && !thread->fault.frame)
        thread->fault.frame = frame.address;
    if (thread->signal_stack.flags & GUEST_SS_AUTODISARM)
        thread->signal_stack = (SignalStack){0};
    signals_set_mask(thread, thread->blocked | action->mask |
                                 (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(info->si_signo)));
    if (action->flags & SA_RESETHAND)
        action->handler = HANDLER_DEFAULT;
}

void signals_deliver(Thread *thread)
{
    Process *process = thread->process;
    siginfo_t info;
    while (process->machine->outcome.kind == OUTCOME_RUNNING &&
           signal_take(thread, signals_due(thread), &info)) {
        trace_signal(thread, &info);
        if (apply_if_harmless(process, info.si_signo))
            continue;
        if (signal_is_handled(process, info.si_signo))
            signal_enter_handler(thread, &info, NULL);
        else
            take_fatal_signal(thread, &info);
    }
}

static int64_t return_from_handler(Call *call, bool has_info)
{
    Thread *thread = call->thread;
    const GuestAddr frame = thread->regs->sp;
    if (frame_pop(thread, has_info)) {
        fault_handler_returned(thread, frame);
    } else {
        signal_die(
            thread, SIGSEGV,
            diagnose_here(call->process->machine, thread->task->thread, FINDING_RETURN_CORRUPTED,
                          "a signal handler returned to a damaged frame at %#" PRIx64, frame));
    }
    return RESULT_NONE;
}

int64_t sys_rt_sigreturn(Call *call)
{
    return return_from_handler(call, true);
}

int64_t sys_sigreturn(Call *call)
{
    return return_from_handler(call, false);
}
