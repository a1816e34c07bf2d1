/*
 * As much of ptrace as LeakSanitizer needs. To search memory while nothing changes it, that library
 * clones a process that shares its memory and descriptors. The clone attaches to each thread, reads
 * its registers, and detaches. Here the clone is one more thread, with a process id of its own.
 */
#include "hle/linux/base/ids.h"
#include "hle/linux/lifecycle/lifecycle.h"
#include "hle/linux/signals/signals.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum {
    ARM_PTRACE_GETREGS = 12,
    ARM_SP = 13,
    /* The words of each kernel's struct pt_regs. */
    ARM_REGISTER_WORDS = 18,
    A64_REGISTER_WORDS = 34,
};

static void detach(Thread *thread)
{
    if (thread->tracing.is_held && task_is_waiting(thread->task))
        scheduler_wake(thread->process->scheduler, thread->task);
    thread->tracing = (Tracing){0};
}

void tracer_starting(Thread *tracer)
{
    tracer->tracing.is_tracer = true;
    tracer->process->tracer.id = tracer->tid;
}

bool tracer_holds(Thread *thread)
{
    if (!thread->tracing.is_attached)
        return false;
    thread->tracing.is_held = true;
    if (!task_is_waiting(thread->task))
        scheduler_wait(thread->process->scheduler, thread->task, &(Wait){.deadline = NO_DEADLINE});
    return true;
}

void tracer_ending(Thread *tracer, int status)
{
    Process *process = tracer->process;
    process->tracer.status = W_EXITCODE(status, 0);
    for (Thread *thread = TAILQ_FIRST(&process->threads); thread;
         thread = TAILQ_NEXT(thread, link)) {
        detach(thread);
        if (thread->call.parked && thread->call.state == &process->tracer)
            call_wake(thread);
    }
}

bool tracer_answers_wait(const Call *call)
{
    return call->thread->tracing.is_tracer ||
           (call->process->tracer.id && call->arg[0] == call->process->tracer.id);
}

int64_t tracer_wait(Call *call)
{
    Process *process = call->process;
    Thread *awaited = thread_with_id(process, call->arg[0]);
    int status = process->tracer.status;
    if (call->thread->tracing.is_tracer) {
        if (!awaited || !awaited->tracing.is_attached || awaited->tracing.stop_was_seen)
            return -ECHILD;
        awaited->tracing.stop_was_seen = true;
        status = W_STOPCODE(SIGSTOP);
    } else if (awaited) {
        call->state = &process->tracer;
        return call->arg[2] & WNOHANG ? 0 : call_wait(call, NULL, 0, RESULT_RESTARTABLE);
    } else {
        process->tracer.id = 0;
    }
    return call_store(call, 1, &status) == 0 ? call->arg[0] : -EFAULT;
}

/* Returns how many bytes it wrote, or a negative errno. */
static int64_t copy_registers(const Thread *thread, GuestAddr address, uint64_t capacity)
{
    Process *process = thread->process;
    const Registers *regs = thread->regs;
    const bool is_a64 = is_aarch64(process);
    uint64_t words[A64_REGISTER_WORDS] = {0};
    size_t next = 0;
    for (; next <= arch_link_register(process->arch); next++)
        words[next] = regs->r[next];
    words[is_a64 ? next++ : ARM_SP] = regs->sp;
    words[next++] = regs->pc;
    words[next] = regs->status;
    const size_t count =
        min_u64(is_a64 ? A64_REGISTER_WORDS : ARM_REGISTER_WORDS, capacity / process->word_size);
    for (size_t i = 0; i < count; i++) {
        if (write_word(process, address + i * process->word_size, words[i]) != 0)
            return -EFAULT;
    }
    return count * process->word_size;
}

static int64_t copy_register_set(Call *call, const Thread *thread)
{
    Process *process = call->process;
    const GuestAddr vector = call->arg[3], length = vector + process->word_size;
    uint64_t address, capacity;
    if (call->arg[2] != NT_PRSTATUS)
        return -EINVAL;
    if (!read_word(process, vector, &address) || !read_word(process, length, &capacity))
        return -EFAULT;
    const int64_t size = copy_registers(thread, address, capacity);
    return size < 0 ? size : write_word(process, length, size);
}

int64_t sys_ptrace(Call *call)
{
    const int64_t request = call->arg[0];
    /* Newer sanitizers ask for process 0, only to see whether seccomp forbids the call. */
    if (request == PTRACE_ATTACH && call->arg[1] == 0)
        return -ESRCH;
    if (!call->thread->tracing.is_tracer)
        return CALL_UNIMPLEMENTED(call, ENOSYS, "the system call ptrace");
    Thread *thread = thread_with_id(call->process, call->arg[1]);
    if (!thread || (request != PTRACE_ATTACH && !thread->tracing.is_attached))
        return -ESRCH;
    switch (request) {
    case PTRACE_ATTACH:
        if (thread->tracing.is_attached || thread->tracing.is_tracer)
            return -EPERM;
        thread->tracing.is_attached = true;
        return 0;
    case PTRACE_DETACH:
        detach(thread);
        return 0;
    case PTRACE_KILL:
        scheduler_end(call->process->scheduler, OUTCOME_CRASH, SIGKILL);
        return 0;
    case PTRACE_GETREGSET:
        return copy_register_set(call, thread);
    case ARM_PTRACE_GETREGS:
        if (is_aarch64(call->process))
            return -EIO;
        return copy_registers(thread, call->arg[3], UINT64_MAX) < 0 ? -EFAULT : 0;
    default:
        return CALL_UNIMPLEMENTED(call, EIO, "the ptrace request %d", (int)request);
    }
}
