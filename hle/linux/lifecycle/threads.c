/* Threads: their records, their birth in clone, and their end. */
#include "core/machine/enlarge.h"
#include "core/machine/ordering.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/ipc/ipc.h"
#include "hle/linux/lifecycle/lifecycle.h"
#include "hle/linux/process/process.h"
#include "hle/linux/signals/signals.h"
#include "hle/linux/time/time.h"

#include <sched.h>
#include <string.h>

enum {
    MAX_THREADS = 30000,
    /* Each process numbers its threads in a block of its own, as shared mutexes record them. */
    IDS_PER_PROCESS = 1 << 15,
    ID_BLOCKS = 8000,
    THREAD_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD,
    OPTIONAL_THREAD_FLAGS = CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID |
                            CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_DETACHED |
                            CLONE_PARENT | CLONE_UNTRACED | CSIGNAL,
    TRACER_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED,
};

Thread *thread_create(Process *process, int tid)
{
    Thread *thread = ARENA_NEW(process->arena, Thread);
    thread->process = thread->call.process = process;
    thread->call.thread = thread;
    thread->task = scheduler_spawn(process->scheduler, thread, 0);
    thread->regs = &thread->task->thread->regs;
    TAILQ_INIT(&thread->pending.queue);
    TAILQ_INSERT_TAIL(&process->threads, thread, link);
    thread_change_id(thread, tid);
    process->thread_count++;
    return thread;
}

void thread_free(Thread *thread)
{
    Process *process = thread->process;
    if (process->running == thread)
        clocks_switch_to(process, NULL);
    futex_cancel_wait(thread);
    signals_discard(process, &thread->pending, ~0ULL);
    signal_stack_retire(thread);
    fault_forget(thread);
    call_release(&thread->call);
    arena_free(process->arena, thread->cores);
    TAILQ_REMOVE(&process->threads, thread, link);
    LIST_REMOVE(thread, bucket_link);
    process->thread_count--;
    arena_free(process->arena, thread);
}

static int unused_id(Process *process)
{
    const int block = PID_LIMIT + (1 + process_id(process) % ID_BLOCKS) * IDS_PER_PROCESS;
    int tid;
    do
        tid = block + process->next_thread++ % IDS_PER_PROCESS;
    while (thread_with_id(process, tid));
    return tid;
}

static void set_tls(Thread *thread, GuestAddr pointer)
{
    thread->regs->tls = pointer;
    machine_emit(thread->process->machine, thread->task->thread,
                 (Event){.kind = EVENT_TLS,
                         .pc = thread->call.pc,
                         .access = ACCESS_WRITE,
                         .value = pointer,
                         .text = "set_tls"});
}

void thread_apply_clone(Thread *thread, const Call *call)
{
    const int64_t flags = call->arg[0];
    const GuestAddr sp = call->arg[1], tls = call->arg[3], child_tid = call->arg[4];
    thread->regs->r[0] = 0;
    if (sp)
        thread->regs->sp = sp;
    if (flags & CLONE_SETTLS)
        thread->regs->tls = tls;
    if (flags & CLONE_CHILD_SETTID)
        try_copy_out(thread->process, child_tid, &thread->tid, sizeof thread->tid);
    thread->clear_tid = flags & CLONE_CHILD_CLEARTID ? child_tid : 0;
    thread->robust_list = 0;
}

int64_t sys_clone(Call *call)
{
    Process *process = call->process;
    Thread *creator = call->thread;
    const int64_t flags = call->arg[0];
    if (((flags & CLONE_THREAD) && !(flags & CLONE_SIGHAND)) ||
        ((flags & CLONE_SIGHAND) && !(flags & CLONE_VM)))
        return -EINVAL;
    const bool is_tracer = flags == TRACER_FLAGS && !process->tracer.id;
    if (!is_tracer && !(flags & CLONE_THREAD))
        return fork_process(call);
    if (!is_tracer && (flags & ~OPTIONAL_THREAD_FLAGS) != THREAD_FLAGS)
        return CALL_UNIMPLEMENTED(call, EINVAL, "clone with the flags %#x", (unsigned)flags);
    if (process->thread_count >= MAX_THREADS)
        return -EAGAIN;

    Thread *thread = thread_create(process, unused_id(process));
    *thread->regs = *creator->regs;
    thread->blocked = creator->blocked;
    thread->passes_tagged_addresses = creator->passes_tagged_addresses;
    memcpy(thread->name, creator->name, sizeof thread->name);
    cores_set(thread, creator->cores);
    thread_apply_clone(thread, call);
    thread_stack_declare(thread, creator);
    if (is_tracer)
        tracer_starting(thread);
    if (flags & CLONE_PARENT_SETTID)
        try_copy_out(process, call->arg[2], &thread->tid, sizeof thread->tid);
    return thread->tid;
}

static int64_t end_process(Call *call)
{
    const int status = call->arg[0] & 0xff;
    trace_call(call, RESULT_NONE);
    if (status)
        fault_report_unsurvived(call->thread);
    scheduler_end(call->process->scheduler, OUTCOME_EXIT, status);
    return RESULT_THREAD_GONE;
}

int64_t sys_exit(Call *call)
{
    Process *process = call->process;
    Thread *thread = call->thread;
    if (process->thread_count == 1)
        return end_process(call);
    trace_call(call, RESULT_NONE);
    if (thread->tracing.is_tracer)
        tracer_ending(thread, call->arg[0] & 0xff);
    thread_stack_end(thread);
    futex_release_robust(thread);
    const int32_t no_id = 0;
    if (thread->clear_tid && copy_out(process, thread->clear_tid, &no_id, sizeof no_id) == 0) {
        machine_note_order(process->machine, thread->task->thread, ORDER_RELEASE_WORD,
                           thread->clear_tid);
        futex_wake_one(process, thread->clear_tid);
    }

    Task *task = thread->task;
    Stack *stack = thread->stack;
    thread_free(thread);
    scheduler_remove(process->scheduler, task);
    if (stack) {
        stacks_retire(process->machine->stacks, stack);
        machine_unmap_moved_stack(process->machine, stack);
    }
    signals_choose_threads(process, process->pending.set);
    return RESULT_THREAD_GONE;
}

int64_t sys_exit_group(Call *call)
{
    return call->thread->tracing.is_tracer ? sys_exit(call) : end_process(call);
}

int64_t sys_set_tid_address(Call *call)
{
    call->thread->clear_tid = call->arg[0];
    return call->thread->tid;
}

int64_t sys_set_tls(Call *call)
{
    set_tls(call->thread, call->arg[0]);
    return 0;
}

int64_t sys_get_tls(Call *call)
{
    Thread *thread = call->thread;
    machine_emit(call->process->machine, thread->task->thread,
                 (Event){.kind = EVENT_TLS,
                         .pc = call->pc,
                         .access = ACCESS_READ,
                         .value = thread->regs->tls,
                         .text = "get_tls"});
    return thread->regs->tls;
}

int64_t sys_gettid(Call *call)
{
    return call->thread->tid;
}

int64_t sys_sched_yield(Call *call)
{
    scheduler_yield(call->process->scheduler, call->thread->task);
    return 0;
}
