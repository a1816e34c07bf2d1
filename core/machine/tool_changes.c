/*
 * Makes the changes that tools ask for at a function hook. A recording holds only what happens
 * between runs, so while one is being made the run stops for them. Its replay then needs no tool.
 */
#include "core/machine/execution.h"

#include <string.h>

void tool_change_argument(Tool *tool, unsigned number, uint64_t value)
{
    PendingChanges *pending = &tool->machine->execution->pending;
    pending->arguments |= 1U << number;
    pending->values[number] = value;
}

void tool_copy_memory(Tool *tool, GuestAddr to, GuestAddr from, uint64_t size)
{
    PendingChanges *pending = &tool->machine->execution->pending;
    pending->copy_to = to;
    pending->copy_from = from;
    pending->copy_size = size;
}

static void copy_memory(Machine *machine, const PendingChanges *pending)
{
    uint8_t chunk[GUEST_PAGE_SIZE];
    machine->execution->is_copying_for_tool = true;
    for (uint64_t done = 0, step; done < pending->copy_size; done += step) {
        step = min_u64(pending->copy_size - done, sizeof chunk);
        const uint8_t *from = mem_view(machine->memory, pending->copy_from + done, chunk, step);
        if (!from || !mem_poke(machine->memory, pending->copy_to + done, from, step))
            break;
    }
    machine->execution->is_copying_for_tool = false;
}

static void forget(PendingChanges *pending)
{
    pending->arguments = 0;
    pending->copy_size = 0;
    pending->has_stopped_run = false;
}

bool tool_changes_make(Machine *machine)
{
    PendingChanges *pending = &machine->execution->pending;
    if (machine->tool_changes == CHANGES_BETWEEN_RUNS)
        return true;
    if (machine->tool_changes == CHANGES_AT_ONCE) {
        for (unsigned left = pending->arguments; left; left &= left - 1)
            engine_set_argument((unsigned)__builtin_ctz(left),
                                pending->values[__builtin_ctz(left)]);
        if (pending->copy_size)
            copy_memory(machine, pending);
    }
    forget(pending);
    return false;
}

void tool_changes_after_run(Machine *machine, GuestThread *thread, StopKind stop)
{
    ThreadTracking *tracking = thread->tracking;
    PendingChanges *pending = &machine->execution->pending;
    PausedArguments *paused = &tracking->paused;
    if (stop != STOP_SVC &&
        (paused->pc != thread->regs.pc || paused->after != tracking->instructions)) {
        *paused = (PausedArguments){thread->regs.pc, .after = tracking->instructions};
        memcpy(paused->values, thread->regs.r, sizeof paused->values);
    }
    for (unsigned left = pending->arguments; left; left &= left - 1)
        thread->regs.r[__builtin_ctz(left)] = pending->values[__builtin_ctz(left)];
    if (pending->copy_size)
        copy_memory(machine, pending);
    forget(pending);
}

bool machine_is_copying_for_tool(const Machine *machine)
{
    return machine->execution->is_copying_for_tool;
}
