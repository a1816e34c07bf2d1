/* Lets tools and breakpoints choose instructions as they are translated, and calls them there. */
#include "core/machine/execution.h"

#include "core/base/containers.h"

uint32_t on_translation(void *context, GuestAddr pc, InstructionSet isa, uint32_t encoding)
{
    Machine *machine = context;
    Execution *execution = machine->execution;
    Instruction decoded = {isa, pc, encoding, isa == ISA_THUMB && !(encoding >> 16) ? 2 : 4};
    const Instruction *instruction = &decoded;
    Probes *probes = &(Probes){0};
    /* The code there may be new. */
    if (hmlenu(execution->derives_sp))
        (void)hmdel(execution->derives_sp, pc);
    if (hmlenu(execution->breakpoints) && hmgeti(execution->breakpoints, pc) >= 0)
        probes->callbacks |= PROBED_BY_BREAKPOINT;
    if (LISTENERS(machine, wants_function) && function_hooks_want(machine, pc))
        probes->callbacks |= PROBED_BY_FUNCTION_HOOK;
    NOTIFY(machine, translating, instruction, probes);
    return probes->callbacks;
}

bool on_probe(void *context, GuestAddr pc, uint32_t callbacks)
{
    Machine *machine = context;
    GuestThread *thread = machine_current_thread(machine);
    ThreadTracking *tracking = thread->tracking;
    uint64_t after = machine_thread_instructions(machine, thread);
    if (tracking->probed_pc == pc && tracking->probed_after == after)
        return false;
    tracking->probed_pc = pc;
    tracking->probed_after = after;

    if (callbacks & PROBED_BY_FUNCTION_HOOK)
        function_hooks_visit(machine, thread);
    NOTIFY_AMONG(callbacks, machine, before_instruction, thread);
    return callbacks & PROBED_BY_BREAKPOINT;
}

void tool_probe_instruction(const Tool *tool, Probes *probes)
{
    probes->callbacks |= 1U << tool->slot;
}

void machine_retranslate(Machine *machine, GuestAddr address)
{
    (void)machine;
    engine_retranslate_at(address);
}

void machine_add_breakpoint(Machine *machine, GuestAddr address)
{
    Execution *execution = machine->execution;
    unsigned owners = hmget(execution->breakpoints, address);
    hmput(execution->breakpoints, address, owners + 1);
    if (owners == 0)
        machine_retranslate(machine, address);
}

void machine_remove_breakpoint(Machine *machine, GuestAddr address)
{
    Execution *execution = machine->execution;
    unsigned owners = hmget(execution->breakpoints, address);
    if (owners > 1) {
        hmput(execution->breakpoints, address, owners - 1);
    } else {
        (void)hmdel(execution->breakpoints, address);
        machine_retranslate(machine, address);
    }
}

void machine_set_coverage(Machine *machine, uint8_t *map, size_t size)
{
    (void)machine;
    engine_set_coverage(map, size);
}
