/* Child processes. Each is a host fork of faultline, which goes on tracing it. */
#include "hle/linux/base/ids.h"
#include "hle/linux/base/limits.h"
#include "hle/linux/lifecycle/lifecycle.h"
#include "hle/linux/memory/memory.h"
#include "hle/linux/process/process.h"
#include "hle/linux/signals/signals.h"
#include "hle/linux/time/time.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FORK_FLAGS = CSIGNAL | CLONE_VM | CLONE_VFORK | CLONE_SETTLS | CLONE_PARENT_SETTID |
                 CLONE_PIDFD | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_UNTRACED |
                 CLONE_SYSVSEM,
    SHARED_WINDOW = 2048,
};

/*
 * A vfork child cannot really share our memory. What callers rely on is that it can leave its
 * errno in their frame, as posix_spawn's does; so it sends back what it changed just above SP.
 */
typedef struct VforkChild {
    int pipe;
    GuestAddr window;
    size_t size;
    uint8_t before[SHARED_WINDOW];
} VforkChild;

typedef struct ChangedByte {
    uint16_t offset, value;
} ChangedByte;

typedef struct VforkParent {
    int pipe, pid;
} VforkParent;

static void drop_vfork(Process *process)
{
    if (process->vfork)
        host_close_hidden(process->vfork->pipe);
    arena_free(process->arena, process->vfork);
    process->vfork = NULL;
}

void vfork_release_parent(Process *process)
{
    const VforkChild *child = process->vfork;
    uint8_t now[SHARED_WINDOW];
    ChangedByte changes[SHARED_WINDOW];
    size_t count = 0;
    if (!child)
        return;
    if (mem_read_quietly(process->memory, child->window, now, child->size)) {
        for (size_t i = 0; i < child->size; i++) {
            if (now[i] != child->before[i])
                changes[count++] = (ChangedByte){i, now[i]};
        }
    }
    HOST_CALL(process->host, SYS_write, child->pipe, changes, count * sizeof changes[0]);
    drop_vfork(process);
}

static int64_t await_vfork_child(Call *call)
{
    Process *process = call->process;
    const VforkParent *parent = call->state;
    ChangedByte changes[SHARED_WINDOW];
    int64_t size;
    while ((size = CALL_HOST(call, read, parent->pipe, changes, sizeof changes)) > 0) {
        for (size_t i = 0; i < size / sizeof changes[0]; i++)
            try_copy_out(process, call->thread->regs->sp + changes[i].offset, &changes[i].value, 1);
    }
    if (size == -EAGAIN) {
        const struct pollfd readable = {.fd = parent->pipe, .events = POLLIN};
        scheduler_wait(process->scheduler, call->thread->task, &(Wait){NO_DEADLINE, &readable, 1});
        return RESULT_PARKED;
    }
    host_close_hidden(parent->pipe);
    return parent->pid;
}

static void become_child(Call *call, int vfork_pipe)
{
    Process *process = call->process;
    Thread *survivor = call->thread;
    const ProcessHooks *hooks = process->run->options->process_hooks;
    process->host_pid = CALL_HOST(call, getpid, 0);
    for (Thread *thread = TAILQ_FIRST(&process->threads), *next; thread; thread = next) {
        next = TAILQ_NEXT(thread, link);
        if (thread == survivor)
            continue;
        /* glibc gives these stacks to the child's own threads. */
        if (thread->stack && stack_spec(thread->stack)->kind == STACK_THREAD)
            stacks_retire(process->machine->stacks, thread->stack);
        thread_free(thread);
    }
    scheduler_forked(process->scheduler, survivor->task);
    thread_change_id(survivor, process->host_pid);
    survivor->tracing = (Tracing){0};
    process->tracer.id = 0;
    timers_delete_all(process);
    signals_discard(process, &process->pending, ~0ULL);
    signals_discard(process, &survivor->pending, ~0ULL);
    signalfds_renew(process);
    clocks_restart_cpu_time(survivor);
    cores_apply_to_host(survivor);
    process->locks = (MemoryLocks){0};
    if (!(call->arg[0] & CLONE_VM))
        advice_apply_in_child(process);
    if (hooks)
        hooks->in_child(process->machine);

    drop_vfork(process);
    if (vfork_pipe >= 0) {
        VforkChild *child = process->vfork = ARENA_NEW(process->arena, VforkChild);
        child->pipe = vfork_pipe;
        child->window = survivor->regs->sp;
        child->size = mem_accessible(process->memory, child->window, SHARED_WINDOW, ACCESS_READ);
        if (!(call->arg[0] & CLONE_VM) ||
            !mem_read_quietly(process->memory, child->window, child->before, child->size))
            child->size = 0;
    }
    thread_apply_clone(survivor, call);
}

static int64_t fork_host(Process *process)
{
    const ProcessHooks *hooks = process->run->options->process_hooks;
    if (hooks)
        hooks->before_fork(process->machine);
    machine_before_fork(process->machine);
    host_signals_before_fork();
    /* Through libc, which must put its own locks and threads in order. */
    const pid_t pid = fork();
    return pid < 0 ? -errno : pid;
}

static int open_vfork_pipe(Call *call, int ends[2])
{
    limits_restore_host(call->process);
    const int error = CALL_HOST(call, pipe2, ends, O_CLOEXEC | O_NONBLOCK);
    for (int i = 0; i < 2 && !error; i++)
        ends[i] = host_hide_descriptor(ends[i]);
    limits_apply_to_host(call->process, false);
    return error ? -EAGAIN : 0;
}

int64_t fork_process(Call *call)
{
    Process *process = call->process;
    const int64_t flags = call->arg[0];
    if (call->retried)
        return await_vfork_child(call);
    if ((flags & ~FORK_FLAGS) || (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM)
        return CALL_UNIMPLEMENTED(call, EINVAL, "clone with the flags %#x", (unsigned)flags);
    if (sandbox_refuses(process->host, "starting another process"))
        return -EPERM;
    int ends[2] = {-1, -1};
    if ((flags & CLONE_VFORK) && open_vfork_pipe(call, ends) != 0)
        return -EAGAIN;

    process->has_other_processes = true;
    const int64_t pid = fork_host(process);
    if (pid == 0)
        become_child(call, ends[1]);
    host_signals_after_fork(pid == 0);
    for (int i = 0; i < 2; i++) {
        if (ends[i] >= 0 && (pid < 0 || i == (pid != 0)))
            host_close_hidden(ends[i]);
    }
    if (pid <= 0)
        return pid;

    if (flags & (CLONE_PARENT_SETTID | CLONE_PIDFD)) {
        const int32_t value = flags & CLONE_PIDFD ? CALL_HOST(call, pidfd_open, pid, 0) : pid;
        try_copy_out(process, call->arg[2], &value, sizeof value);
    }
    if (ends[0] < 0)
        return pid;
    call->state = memcpy(call_scratch(call, sizeof(VforkParent)), &(VforkParent){ends[0], pid},
                         sizeof(VforkParent));
    return await_vfork_child(call);
}

/* Every child of ours signals with SIGCHLD, and belongs to our one host thread. */
static int host_wait_options(int64_t options)
{
    return options & ~(__WCLONE | __WNOTHREAD);
}

static int64_t wait_on_host(Call *call, long number, const long arguments[], int64_t options)
{
    if (options & WNOHANG)
        return host_call(call->process->host, number, arguments);
    return call_host_waiting(call, number, arguments, RESULT_RESTARTABLE);
}

int64_t sys_wait4(Call *call)
{
    if (tracer_answers_wait(call))
        return tracer_wait(call);
    const int64_t pid = wait_on_host(call, SYS_wait4,
                                     HOST_ARGUMENTS(call->host[0], call->data[1],
                                                    host_wait_options(call->arg[2]), call->data[3]),
                                     call->arg[2]);
    if (pid > 0 && (call_store(call, 1, call->data[1]) || call_store(call, 3, call->data[3])))
        return -EFAULT;
    return pid;
}

int64_t sys_waitid(Call *call)
{
    const int64_t result =
        wait_on_host(call, SYS_waitid,
                     HOST_ARGUMENTS(call->arg[0], call->host[1], call->data[2],
                                    host_wait_options(call->arg[3]), call->data[4]),
                     call->arg[3]);
    return result == 0 ? call_store(call, 2, call->data[2]) : result;
}
