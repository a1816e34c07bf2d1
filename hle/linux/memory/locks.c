/* mlock and its kin. The host locks the memory behind the guest's pages, and keeps the account. */
#include "hle/linux/base/limits.h"
#include "hle/linux/memory/memory.h"

#include <linux/capability.h>
#include <sys/mman.h>

enum {
    /* Linux maps this much of the main stack at first, and locks only what it has mapped. */
    STACK_AHEAD = 128 << 10
};

/* Makes a host call on each readable piece of the range, until one fails. */
static int on_host_pages(Process *process, long number, GuestAddr start, uint64_t size, int flags)
{
    Region part;
    for (GuestAddr at = start; mapping_next_part(process, at, start + size, &part); at = part.end) {
        struct iovec span;
        if (!mem_spans(process->memory, part.start, part.end - part.start, ACCESS_READ, &span, 1))
            continue;
        const int error = HOST_CALL(process->host, number, span.iov_base, span.iov_len, flags);
        if (error)
            return error;
    }
    return 0;
}

static int lock(Process *process, GuestAddr start, uint64_t size, int flags)
{
    process->locks.any = true;
    return on_host_pages(process, SYS_mlock2, start, size, flags);
}

/* For whole mappings, of which the pages past the end of a file cannot be brought in. */
static int lock_what_exists(Process *process, GuestAddr start, uint64_t size, int flags)
{
    const int error = lock(process, start, size, MLOCK_ONFAULT);
    if (!error && !flags)
        lock(process, start, size, 0);
    return error;
}

bool is_locked(Process *process, GuestAddr start, uint64_t size)
{
    return process->locks.any &&
           on_host_pages(process, SYS_msync, start, size, MS_INVALIDATE) == -EBUSY;
}

int lock_if_all_are(Process *process, GuestAddr start, uint64_t size)
{
    return process->locks.future
               ? lock_what_exists(process, start, size, process->locks.future_flags)
               : 0;
}

int lock_new_pages(Process *process, GuestAddr start, uint64_t size, bool asked)
{
    if (!(asked ? lock_what_exists(process, start, size, 0)
                : lock_if_all_are(process, start, size)))
        return 0;
    const int error = mem_unmap(process->memory, start, size);
    return error ? error : -EAGAIN;
}

int lock_as_page_before(Process *process, GuestAddr start, uint64_t size)
{
    return is_locked(process, start - page_size(process), page_size(process))
               ? lock_what_exists(process, start, size, 0)
               : 0;
}

static int64_t change_locks(Call *call, bool locking)
{
    Process *process = call->process;
    const GuestAddr address = without_tag(call->arg[0]),
                    start = align_down(address, page_size(process));
    const uint64_t size = whole_pages(process, address - start + min_u64(call->arg[1], INT64_MAX));
    const int flags = call->arg[2];
    if (flags & ~MLOCK_ONFAULT)
        return -EINVAL;
    const int error = mapping_check_pages(call, start, size);
    if (error || !locking)
        return error ? error : on_host_pages(process, SYS_munlock, start, size, 0);
    if (!flags && mem_accessible(process->memory, start, size, ACCESS_READ) < size)
        return -ENOMEM;
    return lock(process, start, size, flags);
}

int64_t sys_mlock(Call *call)
{
    return change_locks(call, true);
}

int64_t sys_munlock(Call *call)
{
    return change_locks(call, false);
}

static bool next_to_lock(Process *process, GuestAddr from, Region *part)
{
    const Thread *first = TAILQ_FIRST(&process->threads);
    const GuestAddr top = process->space.stack_top, sp = first->regs->sp;
    const GuestAddr deepest = sp > process->space.stack_limit && sp < top ? sp : top;
    if (!mapping_next_part(process, from, UINT64_MAX, part))
        return false;
    if (part->kind == REGION_STACK)
        part->start = min_u64(
            max_u64(part->start, align_down(deepest - STACK_AHEAD, page_size(process))), part->end);
    return true;
}

/* So that mlockall locks nothing when it cannot lock everything. */
static int check_allowance(Process *process, bool current)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    HOST_CALL(process->host, SYS_capget, &header, sets);
    if (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK))
        return 0;
    uint64_t total = 0;
    for (Region part = {0}; current && next_to_lock(process, part.end, &part);)
        total += part.permissions ? part.end - part.start : 0;
    const uint64_t allowed = limit_get(process, RLIMIT_MEMLOCK).soft;
    return !allowed ? -EPERM : total > allowed ? -ENOMEM : 0;
}

int64_t sys_mlockall(Call *call)
{
    Process *process = call->process;
    const int64_t which = call->arg[0] & ~MCL_ONFAULT;
    const int flags = call->arg[0] & MCL_ONFAULT ? MLOCK_ONFAULT : 0;
    if (!which || (which & ~(MCL_CURRENT | MCL_FUTURE)))
        return -EINVAL;
    int error = check_allowance(process, which & MCL_CURRENT);
    for (Region part = {0};
         !error && (which & MCL_CURRENT) && next_to_lock(process, part.end, &part);)
        error = lock_what_exists(process, part.start, part.end - part.start, flags);
    if (!error)
        process->locks = (MemoryLocks){true, which & MCL_FUTURE, flags};
    return error;
}

int64_t sys_munlockall(Call *call)
{
    call->process->locks = (MemoryLocks){0};
    return CALL_HOST(call, munlockall, 0);
}
