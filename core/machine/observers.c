/* Breakpoints and observers: the instructions that the engine calls out for. */
#include "core/machine/execution.h"

#include "core/base/containers.h"

#define WANTED_BY_BREAKPOINT (1U << 31)

uint32_t on_translation(void *context, GuestAddr pc, InstructionSet isa, uint32_t encoding)
{
    const Machine *machine = context;
    Execution *execution = machine->execution;
    /* The code there may be new. */
    if (hmlenu(execution->derives_sp))
        (void)hmdel(execution->derives_sp, pc);
    bool breaks = hmlenu(execution->breakpoints) && hmgeti(execution->breakpoints, pc) >= 0;
    uint32_t wanted = breaks ? WANTED_BY_BREAKPOINT : 0;
    for (size_t i = 0; i < execution->observer_count; i++) {
        const Observer *observer = execution->observers[i];
        if (observer->wants(observer->context, pc, isa, encoding))
            wanted |= 1U << i;
    }
    return wanted;
}

bool on_attention(void *context, GuestAddr pc, uint32_t wanted)
{
    Machine *machine = context;
    GuestThread *thread = machine_sync(machine);
    ThreadTracking *tracking = thread->tracking;
    uint64_t after = machine_thread_instructions(machine, thread);
    if (tracking->attended_pc == pc && tracking->attended_after == after)
        return false;
    tracking->attended_pc = pc;
    tracking->attended_after = after;

    bool stops = wanted & WANTED_BY_BREAKPOINT;
    for (uint32_t left = wanted & ~WANTED_BY_BREAKPOINT; left; left &= left - 1) {
        const Observer *observer = machine->execution->observers[__builtin_ctz(left)];
        stops |= observer->visit(observer->context, machine, thread);
    }
    return stops;
}

void machine_add_breakpoint(Machine *machine, GuestAddr address)
{
    Execution *execution = machine->execution;
    unsigned owners = hmget(execution->breakpoints, address);
    hmput(execution->breakpoints, address, owners + 1);
    if (owners == 0)
        engine_retranslate_at(address);
}

void machine_remove_breakpoint(Machine *machine, GuestAddr address)
{
    Execution *execution = machine->execution;
    unsigned owners = hmget(execution->breakpoints, address);
    if (owners > 1) {
        hmput(execution->breakpoints, address, owners - 1);
    } else {
        (void)hmdel(execution->breakpoints, address);
        engine_retranslate_at(address);
    }
}

void machine_observe(Machine *machine, const Observer *observer)
{
    Execution *execution = machine->execution;
    if (execution->observer_count == COUNT_OF(execution->observers))
        fatal("too many observers");
    execution->observers[execution->observer_count++] = observer;
    engine_retranslate_all();
}

void machine_reconsider(Machine *machine, GuestAddr address)
{
    (void)machine;
    engine_retranslate_at(address);
}

void machine_set_coverage(Machine *machine, uint8_t *map, size_t size)
{
    (void)machine;
    engine_set_coverage(map, size);
}
