/* Lets tools and breakpoints choose instructions as they are translated, and calls them there. */
#include "core/machine/execution.h"

#include "core/base/containers.h"

#include <string.h>

void on_translation(void *context, const Instruction *instruction, Probes *probes)
{
    Machine *machine = context;
    Execution *execution = machine->execution;
    GuestAddr pc = instruction->address;
    /* The code there may be new. */
    if (hmlenu(execution->derives_sp))
        (void)hmdel(execution->derives_sp, pc);
    if (hmlenu(execution->breakpoints) && hmgeti(execution->breakpoints, pc) >= 0)
        probes->callbacks |= PROBED_BY_BREAKPOINT;
    if (LISTENERS(machine, wants_function) && function_hooks_want(machine, pc))
        probes->callbacks |= PROBED_BY_FUNCTION_HOOK;
    NOTIFY(machine, translating, instruction, probes);
}

bool has_probes(void *context)
{
    const Machine *machine = context;
    return hmlenu(machine->execution->breakpoints) || LISTENERS(machine, wants_function) ||
           LISTENERS(machine, translating);
}

bool on_probe(void *context, GuestAddr pc, uint32_t callbacks)
{
    Machine *machine = context;
    Execution *execution = machine->execution;
    GuestThread *thread = execution->thread;
    ThreadTracking *tracking = thread->tracking;
    const uint64_t executed = engine_sync_arguments();
    const uint64_t after = tracking->instructions + executed;
    if (tracking->probed_pc == pc && tracking->probed_after == after)
        return false;
    tracking->probed_pc = pc;
    tracking->probed_after = after;

    machine->instructions = execution->instructions_before + executed;
    thread->regs.pc = pc;
    if (callbacks != PROBED_BY_FUNCTION_HOOK || execution->tools.need_all_registers)
        engine_sync();
    if (callbacks & PROBED_BY_FUNCTION_HOOK) {
        if (tracking->paused.pc == pc && tracking->paused.after == after)
            memcpy(thread->regs.r, tracking->paused.values, sizeof tracking->paused.values);
        function_hooks_visit(machine, thread);
    }
    execution->stop_requested = false;
    NOTIFY_AMONG(callbacks, machine, before_instruction, thread);
    const bool breaks = callbacks & PROBED_BY_BREAKPOINT || execution->stop_requested;
    const PendingChanges *pending = &execution->pending;
    if ((pending->arguments || pending->copy_size) && tool_changes_make(machine)) {
        execution->pending.has_stopped_run = !breaks;
        return true;
    }
    return breaks;
}

void tool_stop_before_instruction(const Tool *tool)
{
    tool->machine->execution->stop_requested = true;
}

void tool_probe_instruction(const Tool *tool, Probes *probes)
{
    probes->callbacks |= 1U << tool->slot;
}

void tool_break_at_instruction(Probes *probes)
{
    probes->callbacks |= PROBED_BY_BREAKPOINT;
}

void machine_retranslate(Machine *machine, GuestAddr address)
{
    (void)machine;
    engine_retranslate(address, address + 1);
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
