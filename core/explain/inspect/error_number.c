/*
 * Finds errno by interpreting the C library's function that returns its address. That function is
 * short, and only saves registers.
 */
#include "core/explain/inspect/error_number.h"

#include "core/engine/data_flow.h"

#include <string.h>

enum {
    MOST_INSTRUCTIONS = 100,
    MOST_CALLS = 4,
};

static bool apply(const DataFlow *flow, Registers *regs, GuestAddr *target)
{
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++) {
        if (write->address || write->place >= offsetof(Registers, vector))
            continue;
        const uint64_t value = write->value->value;
        if (write->place == offsetof(Registers, status)) /* only a test for zero is needed */
            regs->status = (regs->status & ~(1U << 30)) | (value ? 0 : 1U << 30);
        else if (write->place == offsetof(Registers, pc))
            *target = value | (write->value->op == DATA_AND ? write->value->a->value & 1 : 0);
        else
            memcpy((uint8_t *)regs + write->place, &value, sizeof value);
    }
    return !flow->traps;
}

bool errno_address(Machine *machine, const GuestThread *thread, GuestAddr *address)
{
    Symbol function;
    if (!symbols_find(machine->symbols, "__errno_location", &function) &&
        !symbols_find(machine->symbols, "__errno", &function))
        return false;
    const Arch arch = machine->target.arch;
    Registers regs = thread->regs;
    registers_jump(&regs, arch, function.address | function.is_thumb);
    GuestAddr returns[MOST_CALLS];
    size_t calls = 0;
    DataFlow flow;
    for (unsigned i = 0; i < MOST_INSTRUCTIONS && engine_data_flow(&regs, &flow); i++) {
        const GuestAddr thumb = registers_isa(&regs, arch) == ISA_THUMB;
        const GuestAddr next = regs.pc + flow.size;
        GuestAddr target = next;
        if (!apply(&flow, &regs, &target) || (flow.flow == FLOW_CALL && calls == MOST_CALLS))
            return false;
        if (target == next) {
            target |= thumb;
        } else if (flow.flow == FLOW_RETURN && !calls) {
            *address = regs.r[0];
            return true;
        } else if (flow.flow == FLOW_RETURN) {
            target = returns[--calls];
        } else {
            target |= symbols_content_at(machine->symbols, target) == CONTENT_THUMB;
            if (flow.flow == FLOW_CALL)
                returns[calls++] = next | thumb;
        }
        registers_jump(&regs, arch, target);
    }
    return false;
}
