/* How a call waits so that a signal can interrupt it, and other threads and timers go on. */
#include "hle/linux/base/ids.h"
#include "hle/linux/signals/signals.h"

int64_t call_wait(Call *call, const struct pollfd *descriptors, size_t count, int64_t interrupted)
{
    if (signals_interrupt(call->thread))
        return interrupted;
    const Wait wait = {call->has_deadline ? call->deadline : NO_DEADLINE, descriptors, count};
    scheduler_wait(call->process->scheduler, call->thread->task, &wait);
    return RESULT_PARKED;
}

int64_t call_try_again(Call *call, int64_t interrupted)
{
    if (signals_interrupt(call->thread))
        return interrupted;
    scheduler_wait(call->process->scheduler, call->thread->task, &(Wait){.deadline = 0});
    return RESULT_PARKED;
}

bool call_may_block(const Call *call)
{
    return call->process->thread_count == 1 && call->process->timers.armed == 0;
}

int64_t call_block(Call *call, long number, const long arguments[MAX_ARGUMENTS])
{
    host_may_wait(call->process->host);
    return host_signals_block_in(call->process->host, number, arguments);
}

int64_t call_host_waiting(Call *call, long number, const long arguments[MAX_ARGUMENTS],
                          int64_t interrupted)
{
    int64_t result = call->on_helper ? task_host_result(call->thread->task) : -EINTR;
    call->on_helper = false;
    if (result == -EPIPE) /* the signal went to the helper thread */
        signal_send(call->process, call->thread,
                    &(siginfo_t){.si_signo = SIGPIPE, .si_pid = process_id(call->process)});
    if (result != -EINTR)
        return result;
    if (call_may_block(call) && !signals_due(call->thread)) {
        result = call_block(call, number, arguments);
        return result == -EINTR ? call_try_again(call, interrupted) : result;
    }
    /* A call that need not wait succeeds even with a signal due, so it always gets one try. */
    if (call->retried && signals_interrupt(call->thread))
        return interrupted;
    call->on_helper = true;
    scheduler_wait_for_host_call(call->process->scheduler, call->thread->task, number, arguments);
    if (signals_due(call->thread))
        call_wake(call->thread);
    return RESULT_PARKED;
}
