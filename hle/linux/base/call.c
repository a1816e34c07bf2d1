/* What every handler may do with its call: borrow memory, store a result, set a deadline. */
#include "hle/linux/base/call.h"

#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/durations.h"
#include "hle/linux/base/syscall.h"

#include <string.h>

enum {
    KEPT_SCRATCH_SIZE = 1024
};

typedef struct ScratchBlock {
    struct ScratchBlock *next;
    _Alignas(16) uint8_t bytes[];
} ScratchBlock;

void *call_scratch(Call *call, size_t size)
{
    Scratch *scratch = &call->scratch;
    Arena *arena = call->process->arena;
    if (!scratch->blocks)
        scratch->blocks = arena_alloc(arena, sizeof(ScratchBlock) + KEPT_SCRATCH_SIZE);
    size = align_up(size, 16);
    if (size <= KEPT_SCRATCH_SIZE - scratch->used) {
        void *piece = memset(scratch->blocks->bytes + scratch->used, 0, size);
        scratch->used += size;
        return piece;
    }
    ScratchBlock *block = arena_alloc(arena, sizeof *block + size);
    block->next = scratch->blocks->next;
    scratch->blocks->next = block;
    return block->bytes;
}

void call_clear_scratch(Call *call)
{
    ScratchBlock *kept = call->scratch.blocks;
    call->scratch.used = 0;
    while (kept && kept->next) {
        ScratchBlock *block = kept->next;
        kept->next = block->next;
        arena_free(call->process->arena, block);
    }
}

void call_release(Call *call)
{
    if (call->has_own_copy)
        descriptor_drop_own_copy(call);
    call_clear_scratch(call);
    arena_free(call->process->arena, call->scratch.blocks);
    call->scratch.blocks = NULL;
}

int call_store(Call *call, unsigned index, const void *data)
{
    if (!call->arg[index])
        return 0;
    return layout_write(call->process, call->row->arguments[index].layout, call->arg[index], data);
}

void call_restart(Thread *thread)
{
    thread->regs->r[0] = thread->call.first_register;
    thread->regs->pc = thread->call.pc;
}

void call_set_deadline(Call *call, uint64_t deadline)
{
    if (!call->has_deadline)
        call->deadline = deadline;
    call->has_deadline = true;
}

void call_set_timeout(Call *call, uint64_t nanoseconds)
{
    if (!call->has_deadline)
        call_set_deadline(call, time_add(host_monotonic_ns(call->process->host), nanoseconds));
}

uint64_t call_time_left(const Call *call)
{
    if (!call->has_deadline)
        return NO_DEADLINE;
    return time_until(call->deadline, host_monotonic_ns(call->process->host));
}

bool call_set_timespec(Call *call, const struct timespec *timeout)
{
    uint64_t time;
    if (!timeout)
        return true;
    if (!time_from_timespec(timeout, &time))
        return false;
    call_set_timeout(call, time);
    return true;
}

void call_wake(Thread *thread)
{
    if (task_is_waiting(thread->task))
        scheduler_wake(thread->process->scheduler, thread->task);
}
