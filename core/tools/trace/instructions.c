/* --trace instructions, coproc and calls: an event for each instruction of those kinds. */
#include "core/tools/trace/trace.h"

#include "core/machine/stack/tracking.h"
#include "core/tools/trace/system_access.h"

static void probe_all(Tool *tool, const Instruction *instruction, Probes *probes)
{
    (void)instruction;
    tool_probe_instruction(tool, probes);
}

static void trace_instruction(Tool *tool, GuestThread *thread)
{
    machine_emit(tool->machine, thread, (Event){.kind = EVENT_INSTRUCTION});
}

const ToolType instruction_trace_tool = {
    "trace-instructions",
    .events = {.translating = probe_all, .before_instruction = trace_instruction},
};

/* What the kernel's helpers do is not the program's use of a coprocessor. */
static void probe_system_accesses(Tool *tool, const Instruction *instruction, Probes *probes)
{
    SystemAccess access;
    if (system_access_decode(instruction->isa, instruction->encoding, &access) &&
        !is_kernel_helper(tool->machine, instruction->address))
        tool_probe_instruction(tool, probes);
}

static void trace_system_access(Tool *tool, GuestThread *thread)
{
    Instruction instruction;
    SystemAccess access;
    if (next_system_access(tool->machine, thread, &instruction, &access))
        machine_emit(tool->machine, thread, (Event){.kind = EVENT_COPROC});
}

const ToolType coprocessor_trace_tool = {
    "trace-coproc",
    .events = {.translating = probe_system_accesses, .before_instruction = trace_system_access},
};

static void trace_call(Tool *tool, GuestThread *thread, GuestAddr pc, GuestAddr target)
{
    size_t depth = stack_depth(machine_thread_stack(tool->machine, thread)) + 1;
    machine_emit(tool->machine, thread,
                 (Event){EVENT_CALL, .pc = pc, .address = target, .value = depth});
}

const ToolType call_trace_tool = {"trace-calls", .events.calling = trace_call};
