/* Passes the guest's accesses to the tools that watch those addresses. */
#include "core/machine/execution.h"

#include "core/base/containers.h"

#include <string.h>

void tool_watch(Tool *tool, const WatchedRange *ranges, size_t count)
{
    ToolSlot *slots = tool->machine->execution->tools.slots;
    arrsetlen(slots[tool->slot].watched, count);
    if (count)
        memcpy(slots[tool->slot].watched, ranges, count * sizeof *ranges);

    WatchedRange *all = NULL;
    for (size_t slot = 0; slot < MAX_TOOLS; slot++) {
        for (size_t i = 0; i < arrlenu(slots[slot].watched); i++)
            arrput(all, slots[slot].watched[i]);
    }
    engine_watch(all, arrlenu(all));
    arrfree(all);
}

static bool is_watching(const Tool *tool, unsigned accesses, GuestAddr start, uint64_t size)
{
    const WatchedRange *ranges = tool->machine->execution->tools.slots[tool->slot].watched;
    for (size_t i = 0; i < arrlenu(ranges); i++) {
        if (ranges[i].accesses & accesses && start < ranges[i].end &&
            ranges[i].start < start + size)
            return true;
    }
    return false;
}

void on_access(void *context, Access access, GuestAddr address, unsigned size)
{
    const Machine *machine = context;
    ToolSet left = LISTENERS(machine, accessed);
    for (Tool *tool; (tool = next_tool(machine, &left));) {
        if (is_watching(tool, access, address, size) &&
            tool->type->events.accessed(tool, access, address, size))
            engine_stop_after_instruction(STOP_WATCHPOINT);
    }
}
