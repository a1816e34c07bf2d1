/* A process's access to its own memory through the kernel, which the host would apply to ours. */
#include "hle/linux/base/syscall.h"
#include "hle/linux/files/files.h"

#include <unistd.h>

/*
 * Copies as far as both sides allow, from `*done` bytes into the vectors. With `forced`, as for
 * /proc/self/mem, the remote side's permissions do not count. False if it fell short.
 */
static bool copy_range(Process *process, const Transfer *local, GuestVector remote, bool forced,
                       uint64_t *done)
{
    GuestMemory *memory = process->memory;
    uint64_t skip = *done;
    for (size_t i = 0; remote.size;) {
        if (i == local->vector_count)
            return false;
        if (skip >= local->vectors[i].size) {
            skip -= local->vectors[i++].size;
            continue;
        }
        uint8_t bytes[GUEST_PAGE_SIZE];
        const GuestAddr near = local->vectors[i].address + skip, far = remote.address;
        const size_t size = min_u64(min_u64(remote.size, local->vectors[i].size - skip),
                                    GUEST_PAGE_SIZE - far % GUEST_PAGE_SIZE);
        if (local->writing ? !mem_read(memory, near, bytes, size) ||
                                 !(forced ? mem_poke : mem_write)(memory, far, bytes, size)
                           : !(forced ? mem_peek : mem_read)(memory, far, bytes, size) ||
                                 !mem_write(memory, near, bytes, size))
            return false;
        remote = (GuestVector){far + size, remote.size - size};
        skip += size;
        *done += size;
    }
    return true;
}

int64_t own_memory_transfer(Call *call, const Transfer *request)
{
    const int64_t offset =
        request->positioned ? request->offset : CALL_HOST(call, lseek, request->fd, 0, SEEK_CUR);
    uint64_t done = 0;
    copy_range(call->process, request, (GuestVector){offset, UINT64_MAX}, true, &done);
    if (!request->positioned)
        CALL_HOST(call, lseek, request->fd, done, SEEK_CUR);
    return done ? (int64_t)done : -EIO;
}

static int64_t copy_between_vectors(Call *call, bool writing)
{
    int error = 0;
    if (call->arg[5])
        return -EINVAL;
    const Transfer local = {.writing = writing,
                            .vector_count = call->arg[2],
                            .vectors = vectors_read(call, call->arg[1], call->arg[2], &error)};
    const GuestVector *remote = vectors_read(call, call->arg[3], call->arg[4], &error);
    if (!local.vectors || !remote)
        return error;
    if (call->host[0] != call->process->host_pid)
        return CALL_UNIMPLEMENTED(call, EPERM, "%s on another process", call->row->name);
    uint64_t done = 0, capacity = 0;
    bool whole = true;
    for (size_t i = 0; i < local.vector_count; i++)
        capacity |= local.vectors[i].size;
    for (int64_t i = 0; i < call->arg[4] && whole && capacity; i++)
        whole = copy_range(call->process, &local, remote[i], false, &done);
    return done || whole ? (int64_t)done : -EFAULT;
}

int64_t sys_process_vm_readv(Call *call)
{
    return copy_between_vectors(call, false);
}

int64_t sys_process_vm_writev(Call *call)
{
    return copy_between_vectors(call, true);
}
