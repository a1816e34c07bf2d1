/* Who the process is, and what it runs on. */
#include "hle/linux/base/ids.h"
#include "hle/linux/process/process.h"

#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sysinfo.h>

enum {
    GUEST_PR_GET_AUXV = 0x41555856
};

int64_t sys_getpid(Call *call)
{
    return call->thread->tracing.is_tracer ? call->thread->tid : process_id(call->process);
}

int64_t sys_getppid(Call *call)
{
    if (call->thread->tracing.is_tracer)
        return process_id(call->process);
    if (call->process->seeded_pid == call->process->host_pid)
        return SEEDED_PARENT_PID;
    return pid_from_host(call->process, CALL_HOST(call, getppid, 0));
}

int64_t sys_getpgid(Call *call)
{
    return pid_from_host(call->process, CALL_HOST(call, getpgid, call->host[0]));
}

int64_t sys_getsid(Call *call)
{
    return pid_from_host(call->process, CALL_HOST(call, getsid, call->host[0]));
}

int64_t sys_setsid(Call *call)
{
    return pid_from_host(call->process, CALL_HOST(call, setsid, 0));
}

int64_t sys_getgroups(Call *call)
{
    if (call->arg[0] < 0)
        return -EINVAL;
    const size_t capacity = min_u64(call->arg[0], NGROUPS_MAX);
    gid_t *groups = call_scratch(call, capacity * sizeof *groups);
    const int64_t count = CALL_HOST(call, getgroups, capacity, groups);
    if (count > 0 && capacity &&
        copy_out(call->process, call->arg[1], groups, count * sizeof *groups))
        return -EFAULT;
    return count;
}

int64_t sys_setgroups(Call *call)
{
    if (call->arg[0] < 0 || call->arg[0] > NGROUPS_MAX)
        return -EINVAL;
    const size_t size = call->arg[0] * sizeof(gid_t);
    gid_t *groups = call_scratch(call, size);
    if (copy_in(call->process, call->arg[1], groups, size) != 0)
        return -EFAULT;
    return CALL_HOST(call, setgroups, call->arg[0], groups);
}

static int64_t exchange_capabilities(Call *call, bool setting)
{
    Process *process = call->process;
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (copy_in(process, call->arg[0], &header, sizeof header) != 0)
        return -EFAULT;
    const uint32_t version = header.version;
    const size_t size = version == _LINUX_CAPABILITY_VERSION_1 ? sizeof sets[0] : sizeof sets;
    if (setting && copy_in(process, call->arg[1], sets, size) != 0)
        return -EFAULT;
    header.pid = pid_to_host(process, header.pid);
    const int64_t result = HOST_CALL(process->host, setting ? SYS_capset : SYS_capget, &header,
                                     call->arg[1] ? sets : NULL);
    if (header.version != version)
        try_copy_out(process, call->arg[0], &header.version, sizeof header.version);
    return result == 0 && !setting && call->arg[1] ? copy_out(process, call->arg[1], sets, size)
                                                   : result;
}

int64_t sys_capget(Call *call)
{
    return exchange_capabilities(call, false);
}

int64_t sys_capset(Call *call)
{
    return exchange_capabilities(call, true);
}

struct utsname system_names(Process *process)
{
    const char *release = process->run->options->linux_options.release;
    const bool narrowed = is_aarch64(process) && (process->personality & PER_MASK) == PER_LINUX32;
    struct utsname names = {0};
    HOST_CALL(process->host, SYS_uname, &names);
    strncpy(names.machine, narrowed ? "armv8l" : cpu_machine_name(process),
            sizeof names.machine - 1);
    if (release)
        strncpy(names.release, release, sizeof names.release - 1);
    return names;
}

int64_t sys_uname(Call *call)
{
    const struct utsname names = system_names(call->process);
    return copy_out(call->process, call->arg[0], &names, sizeof names);
}

int64_t sys_sysinfo(Call *call)
{
    Process *process = call->process;
    struct sysinfo *info = call->data[0];
    const int64_t result = CALL_HOST(call, sysinfo, info);
    if (host_is_seeded(process->host))
        *info = (struct sysinfo){
            .uptime = (process->monotonic_base + host_monotonic_ns(process->host)) / SECOND_NS,
            .totalram = info->totalram,
            .freeram = info->totalram / 2,
            .procs = 1,
            .mem_unit = info->mem_unit,
        };
    unsigned long *amounts[] = {&info->totalram,  &info->freeram,   &info->sharedram,
                                &info->bufferram, &info->totalswap, &info->freeswap,
                                &info->totalhigh, &info->freehigh};
    if (!is_aarch64(process) && info->mem_unit == 1) {
        info->mem_unit = page_size(process);
        for (size_t i = 0; i < COUNT_OF(amounts); i++)
            *amounts[i] /= page_size(process);
    }
    return result;
}

int64_t fill_with_entropy(Process *process, GuestAddr address, uint64_t size)
{
    const uint64_t largest_request = (32 << 20) - 1;
    size = min_u64(size, largest_request);
    for (uint64_t done = 0, step; done < size; done += step) {
        uint8_t bytes[GUEST_PAGE_SIZE];
        step = min_u64(size - done, sizeof bytes);
        host_entropy(process->host, bytes, step);
        if (copy_out(process, address + done, bytes, step) != 0)
            return done ? (int64_t)done : -EFAULT;
    }
    return size;
}

int64_t sys_getrandom(Call *call)
{
    const int64_t source = call->arg[2] & ~GRND_NONBLOCK;
    if (source && source != GRND_RANDOM && source != GRND_INSECURE)
        return -EINVAL;
    return fill_with_entropy(call->process, call->arg[0], call->arg[1]);
}

int64_t sys_personality(Call *call)
{
    const uint32_t earlier = call->process->personality;
    if (call->arg[0] != UINT32_MAX)
        call->process->personality = call->arg[0];
    return earlier;
}

void thread_set_name(Thread *thread, const char *name)
{
    snprintf(thread->name, sizeof thread->name, "%s", name);
    memcpy(thread->task->thread->name, thread->name, sizeof thread->name);
    if (thread->tid == process_id(thread->process))
        HOST_CALL(thread->process->host, SYS_prctl, PR_SET_NAME, thread->name);
}

static int64_t name_thread(Call *call)
{
    char name[THREAD_NAME_SIZE] = {0};
    for (size_t i = 0; i + 1 < sizeof name && (i == 0 || name[i - 1]); i++) {
        if (copy_in(call->process, call->arg[1] + i, &name[i], 1) != 0)
            return -EFAULT;
    }
    thread_set_name(call->thread, name);
    return 0;
}

static int64_t copy_auxv(Call *call)
{
    const AddressSpace *space = &call->process->space;
    const size_t size = min_u64(call->arg[2], space->auxv_size);
    void *copy = call_scratch(call, size);
    if (call->arg[3] || call->arg[4])
        return -EINVAL;
    if (copy_in(call->process, space->auxv, copy, size) != 0 ||
        copy_out(call->process, call->arg[1], copy, size) != 0)
        return -EFAULT;
    return space->auxv_size;
}

/* The other bits of the setting are for MTE, which no core here has. */
static int64_t control_tagged_addresses(Call *call)
{
    const bool sets = call->arg[0] == PR_SET_TAGGED_ADDR_CTRL;
    if (!is_aarch64(call->process) || (call->arg[1] & ~(sets ? PR_TAGGED_ADDR_ENABLE : 0)) ||
        call->arg[2] || call->arg[3] || call->arg[4])
        return -EINVAL;
    if (!sets)
        return call->thread->passes_tagged_addresses;
    call->thread->passes_tagged_addresses = call->arg[1];
    mem_ignore_tags(call->process->memory, call->arg[1]);
    return 0;
}

int64_t sys_prctl(Call *call)
{
    int value = 0;
    /* The tracer ends with its parent in any case, and the host would apply this to the parent. */
    if (call->arg[0] == PR_SET_PDEATHSIG && call->thread->tracing.is_tracer)
        return 0;
    switch (call->arg[0]) {
    case PR_SET_NAME:
        return name_thread(call);
    case PR_GET_NAME:
        return copy_out(call->process, call->arg[1], call->thread->name, THREAD_NAME_SIZE);
    case PR_GET_TID_ADDRESS:
        return write_word(call->process, call->arg[1], call->thread->clear_tid);
    case PR_GET_PDEATHSIG:
    case PR_GET_CHILD_SUBREAPER:
        CALL_HOST(call, prctl, call->arg[0], &value);
        return copy_out(call->process, call->arg[1], &value, sizeof value);
    case PR_SET_PDEATHSIG:
    case PR_SET_CHILD_SUBREAPER:
    case PR_GET_DUMPABLE:
    case PR_SET_DUMPABLE:
    case PR_GET_KEEPCAPS:
    case PR_SET_KEEPCAPS:
    case PR_CAPBSET_READ:
    case PR_CAPBSET_DROP:
    case PR_CAP_AMBIENT:
    case PR_GET_SECUREBITS:
    case PR_SET_SECUREBITS:
    case PR_GET_TIMERSLACK:
    case PR_SET_TIMERSLACK:
    case PR_GET_NO_NEW_PRIVS:
    case PR_SET_NO_NEW_PRIVS:
    case PR_GET_TIMING:
    case PR_SET_TIMING:
    case PR_MCE_KILL:
    case PR_MCE_KILL_GET:
    case PR_GET_IO_FLUSHER:
    case PR_SET_IO_FLUSHER:
    case PR_TASK_PERF_EVENTS_DISABLE:
    case PR_TASK_PERF_EVENTS_ENABLE:
    case PR_GET_THP_DISABLE:
    case PR_SET_THP_DISABLE:
        return CALL_HOST(call, prctl, call->arg[0], call->arg[1], call->arg[2], call->arg[3],
                         call->arg[4]);
    case PR_SET_PTRACER:
        return CALL_HOST(call, prctl, PR_SET_PTRACER, pid_to_host(call->process, call->arg[1]));
    case PR_GET_SPECULATION_CTRL:
    case PR_SET_SPECULATION_CTRL:
        if (!is_aarch64(call->process))
            return -EINVAL;
        if (call->arg[1] != PR_SPEC_STORE_BYPASS)
            return -ENODEV;
        return CALL_HOST(call, prctl, call->arg[0], call->arg[1], call->arg[2], call->arg[3],
                         call->arg[4]);
    case GUEST_PR_GET_AUXV:
        return copy_auxv(call);
    case PR_SET_TAGGED_ADDR_CTRL:
    case PR_GET_TAGGED_ADDR_CTRL:
        return control_tagged_addresses(call);
    case PR_SET_MM:
        return CALL_UNIMPLEMENTED(call, EINVAL, "the prctl operation PR_SET_MM");
    default:
        return -EINVAL; /* as from a kernel built without it: seccomp, SVE */
    }
}
