/* Shared segments, semaphores and message queues: the host's, in the guest's layouts. */
#include "hle/linux/base/durations.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/ipc/ipc.h"
#include "hle/linux/memory/memory.h"
#include "hle/linux/signals/signals.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

enum {
    /* On ARM, asks for the layouts that are the only ones elsewhere. */
    GUEST_IPC_64 = 0x100,
    MAX_SEMAPHORE_OPERATIONS = 1 << 16,
    MAX_MESSAGE_SIZE = 16 << 20,
};

int64_t sys_shmat(Call *call)
{
    Process *process = call->process;
    const int id = call->arg[0], flags = call->arg[2];
    const GuestAddr hint =
        flags & SHM_RND ? align_down(call->arg[1], page_size(process)) : (GuestAddr)call->arg[1];
    const int protection =
        PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0);
    if (!hint && (flags & SHM_REMAP))
        return -EINVAL;
    struct shmid_ds segment;
    int64_t result = CALL_HOST(call, shmctl, id, IPC_STAT, &segment);
    if (result < 0)
        return result;
    char name[32];
    snprintf(name, sizeof name, "/SYSV%08x", id);
    Region region = {.permissions = mapping_permissions(process, protection),
                     .name = name,
                     .shared = true,
                     .tag = TAG_SYSTEM_V};
    const uint64_t size = align_up(segment.shm_segsz, page_size(process));
    const int placing = !hint ? 0 : flags & SHM_REMAP ? MAP_FIXED : MAP_FIXED_NOREPLACE;
    result = mapping_place(call, &region, hint, size, placing);
    if (result || (result = mem_map(process->memory, &region, -1)))
        return result == -EEXIST ? -EINVAL : result;
    /* The segment takes the place of the host memory behind the new region. */
    result = CALL_HOST(call, shmat, id, mem_shared_address(process->memory, region.start),
                       (flags & SHM_RDONLY) | SHM_REMAP);
    if (result >= 0)
        return lock_new_pages(process, region.start, size, false) ? -EAGAIN : (int64_t)region.start;
    const int error = mem_unmap(process->memory, region.start, size);
    return error ? error : result;
}

/* mprotect and madvise may have cut the attachment into pieces. */
int64_t sys_shmdt(Call *call)
{
    const GuestAddr start = call->arg[0];
    GuestAddr end = start;
    if (!is_page_aligned(call, start, REFUSED_ADDRESS))
        return -EINVAL;
    for (const Region *piece; (piece = mem_region_at(call->process->memory, end)) &&
                              (piece->tag & TAG_SYSTEM_V) &&
                              piece->start - piece->file_offset == start;)
        end = piece->end;
    return mem_unmap(call->process->memory, start, end - start);
}

/* The commands that all three kinds have. `address` is the guest's last argument. */
static int64_t control(Call *call, long number, int command, GuestAddr address,
                       const Layout *layout)
{
    const int id = call->arg[0];
    void *state = call_scratch(call, layout->host_size);
    if (command != IPC_RMID && command != IPC_SET && command != IPC_STAT)
        return CALL_UNIMPLEMENTED(call, EINVAL, "the command %d of %s", command, call->row->name);
    if (command == IPC_SET && layout_read(call->process, layout, address, state) != 0)
        return -EFAULT;
    const int64_t result = number == SYS_semctl
                               ? CALL_HOST(call, semctl, id, 0, command, state)
                               : HOST_CALL(call->process->host, number, id, command, state);
    return result == 0 && command == IPC_STAT ? layout_write(call->process, layout, address, state)
                                              : result;
}

int64_t sys_shmctl(Call *call)
{
    const int command = call->arg[1] & ~GUEST_IPC_64;
    if (command == SHM_LOCK || command == SHM_UNLOCK)
        return CALL_HOST(call, shmctl, call->arg[0], command, NULL);
    return control(call, SYS_shmctl, command, call->arg[2], &layout_shmid_ds);
}

int64_t sys_msgctl(Call *call)
{
    return control(call, SYS_msgctl, call->arg[1] & ~GUEST_IPC_64, call->arg[2], &layout_msqid_ds);
}

static int64_t exchange_all_semaphores(Call *call, int command)
{
    struct semid_ds set;
    int64_t result = CALL_HOST(call, semctl, call->arg[0], 0, IPC_STAT, &set);
    if (result < 0)
        return result;
    const size_t size = set.sem_nsems * sizeof(uint16_t);
    void *values = call_scratch(call, size);
    if (command == SETALL && copy_in(call->process, call->arg[3], values, size) != 0)
        return -EFAULT;
    result = CALL_HOST(call, semctl, call->arg[0], 0, command, values);
    return result == 0 && command == GETALL ? copy_out(call->process, call->arg[3], values, size)
                                            : result;
}

int64_t sys_semctl(Call *call)
{
    const int command = call->arg[2] & ~GUEST_IPC_64;
    switch (command) {
    case GETVAL:
    case SETVAL:
    case GETPID:
    case GETNCNT:
    case GETZCNT:
        return CALL_HOST(call, semctl, call->arg[0], call->arg[1], command, (int)call->arg[3]);
    case GETALL:
    case SETALL:
        return exchange_all_semaphores(call, command);
    default:
        return control(call, SYS_semctl, command, call->arg[3], &layout_semid_ds);
    }
}

int64_t sys_semtimedop(Call *call)
{
    if (call->arg[2] > MAX_SEMAPHORE_OPERATIONS)
        return -E2BIG;
    const size_t size = call->arg[2] * sizeof(struct sembuf);
    if (!call->state &&
        copy_in(call->process, call->arg[1], call->state = call_scratch(call, size), size))
        return -EFAULT;
    /* The host does the timing, and a second try gets only what the first has left. */
    struct timespec *timeout = call->data[3];
    if (timeout && !call->on_helper) {
        const uint64_t now = clock_ns(CLOCK_MONOTONIC);
        uint64_t time;
        if (!time_from_timespec(timeout, &time))
            return -EINVAL;
        if (!call->retried)
            call->progress = time_add(now, time);
        *timeout = timespec_of(time_until(call->progress, now));
    }
    return call_host_waiting(call, SYS_semtimedop,
                             HOST_ARGUMENTS(call->arg[0], call->state, call->arg[2], call->data[3]),
                             -EINTR);
}

typedef struct Message {
    int64_t type;
    uint8_t text[];
} Message;

int64_t sys_msgsnd(Call *call)
{
    Process *process = call->process;
    const uint64_t size = call->arg[2];
    if (size > MAX_MESSAGE_SIZE)
        return -EINVAL;
    if (!call->state) {
        Message *message = call->state = call_scratch(call, sizeof *message + size);
        if (layout_read(process, &layout_word, call->arg[1], &message->type) != 0 ||
            copy_in(process, call->arg[1] + process->word_size, message->text, size) != 0)
            return -EFAULT;
    }
    return call_host_waiting(call, SYS_msgsnd,
                             HOST_ARGUMENTS(call->arg[0], call->state, size, call->arg[3]), -EINTR);
}

int64_t sys_msgrcv(Call *call)
{
    Process *process = call->process;
    if (call->arg[2] < 0)
        return -EINVAL;
    const uint64_t capacity = min_u64(call->arg[2], MAX_MESSAGE_SIZE);
    if (!call->state)
        call->state = call_scratch(call, sizeof(Message) + capacity);
    const Message *message = call->state;
    const int64_t size = call_host_waiting(
        call, SYS_msgrcv,
        HOST_ARGUMENTS(call->arg[0], message, capacity, call->arg[3], call->arg[4]), -EINTR);
    if (size >= 0 &&
        (write_word(process, call->arg[1], message->type) != 0 ||
         copy_out(process, call->arg[1] + process->word_size, message->text, size) != 0))
        return -EFAULT;
    return size;
}

/* The deadline is a time of day, and the host knows nothing of the seeded one. */
static int64_t wait_for_queue(Call *call, long number)
{
    Host *host = call->process->host;
    struct timespec *deadline = call->data[4];
    uint64_t time;
    if (deadline && !call->retried && host_is_seeded(host) && time_from_timespec(deadline, &time))
        *deadline = timespec_of(
            time_add(clock_ns(CLOCK_REALTIME), time_until(time, host_realtime_ns(host))));
    return call_host_waiting(call, number, call->host, RESULT_RESTARTABLE);
}

int64_t sys_mq_timedsend(Call *call)
{
    return wait_for_queue(call, SYS_mq_timedsend);
}

int64_t sys_mq_timedreceive(Call *call)
{
    return wait_for_queue(call, SYS_mq_timedreceive);
}
