/* The calls that move a process to another root or to other namespaces. */
#include "hle/linux/base/syscall.h"
#include "hle/linux/lifecycle/lifecycle.h"

#include <sched.h>

static void before_root_change(Process *process)
{
    const ProcessHooks *hooks = process->run->options->process_hooks;
    if (hooks && !host_has_sandbox(process->host))
        hooks->before_root_change(process->machine);
}

int64_t sys_chroot(Call *call)
{
    before_root_change(call->process);
    return host_call(call->process->host, SYS_chroot, call->host);
}

int64_t sys_pivot_root(Call *call)
{
    before_root_change(call->process);
    return host_call(call->process->host, SYS_pivot_root, call->host);
}

/* On the host, every thread would move with the one that asks. */
static int64_t change_namespaces(Call *call, long number, bool changes)
{
    if (changes && call->process->thread_count > 1)
        return CALL_UNIMPLEMENTED(call, EINVAL, "%s in one of several threads", call->row->name);
    return host_call(call->process->host, number, call->host);
}

int64_t sys_unshare(Call *call)
{
    /* Linux itself refuses these to a process with threads. */
    const int alone = CLONE_THREAD | CLONE_SIGHAND | CLONE_VM | CLONE_NEWUSER;
    if ((call->arg[0] & alone) && call->process->thread_count > 1)
        return -EINVAL;
    return change_namespaces(call, SYS_unshare, call->arg[0] != 0);
}

int64_t sys_setns(Call *call)
{
    before_root_change(call->process);
    return change_namespaces(call, SYS_setns, true);
}
