/*
 * The cores that a thread may run on. Threads share one of the host's, but each has its own mask.
 */
#include "hle/linux/base/ids.h"
#include "hle/linux/process/process.h"

#include <limits.h>
#include <string.h>

enum {
    MASK_SIZE = 1024
};

void cores_set(Thread *thread, const uint8_t *mask)
{
    Arena *arena = thread->process->arena;
    arena_free(arena, thread->cores);
    thread->cores = mask ? memcpy(arena_alloc(arena, MASK_SIZE), mask, MASK_SIZE) : NULL;
}

void cores_apply_to_host(const Thread *thread)
{
    if (thread->cores)
        HOST_CALL(thread->process->host, SYS_sched_setaffinity, 0, MASK_SIZE, thread->cores);
}

/* NULL for another process. */
static Thread *thread_meant(Call *call)
{
    return call->arg[0] ? thread_with_id(call->process, call->arg[0]) : call->thread;
}

int64_t sys_sched_getaffinity(Call *call)
{
    if (call->arg[1] % call->process->word_size)
        return -EINVAL;
    uint8_t mask[MASK_SIZE];
    const Thread *thread = thread_meant(call);
    const size_t capacity = min_u64(call->arg[1], sizeof mask);
    const int64_t size =
        CALL_HOST(call, sched_getaffinity, call->host[0], align_up(capacity, 8), mask);
    if (size < 0)
        return size;
    const size_t copied = min_u64(size, capacity);
    return copy_out(call->process, call->arg[2], thread && thread->cores ? thread->cores : mask,
                    copied)
               ? -EFAULT
               : (int64_t)copied;
}

int64_t sys_sched_setaffinity(Call *call)
{
    uint8_t mask[MASK_SIZE] = {0}, shared[MASK_SIZE] = {0};
    Thread *thread = thread_meant(call);
    const bool has_other_threads = thread && call->process->thread_count > 1;
    if (copy_in(call->process, call->arg[2], mask, min_u64(call->arg[1], sizeof mask)) != 0)
        return -EFAULT;
    if (has_other_threads)
        CALL_HOST(call, sched_getaffinity, 0, sizeof shared, shared);
    const int64_t error = CALL_HOST(call, sched_setaffinity, call->host[0], sizeof mask, mask);
    if (error || !thread)
        return error;
    if (has_other_threads) { /* the host has only been asked which of these cores it allows */
        CALL_HOST(call, sched_getaffinity, 0, sizeof mask, mask);
        CALL_HOST(call, sched_setaffinity, 0, sizeof shared, shared);
    }
    cores_set(thread, has_other_threads ? mask : NULL);
    return 0;
}

int64_t sys_getcpu(Call *call)
{
    const uint8_t *mask = call->thread->cores;
    unsigned core = 0;
    if (!host_is_seeded(call->process->host))
        CALL_HOST(call, getcpu, &core, call->data[1], NULL);
    for (unsigned next = 0;
         mask && next < MASK_SIZE * CHAR_BIT && !(mask[core / CHAR_BIT] >> core % CHAR_BIT & 1);)
        core = next++;
    if (call->data[0])
        *(unsigned *)call->data[0] = core;
    return 0;
}
