/* The table of the tools that are always on, or that follow from another option. */
#include "core/tools/default_tools.h"

#include "core/tools/function_stack/function_stack.h"
#include "core/tools/survived_faults/survived_faults.h"
#include "core/tools/tls_check/tls_check.h"
#include "core/tools/trace/trace.h"

static const struct {
    const ToolType *type;
    EventSet for_traces; /* 0 if it is always on */
} default_tools[] = {
    {&survived_faults_tool, 0},
    {&instruction_trace_tool, EVENT_BIT(EVENT_INSTRUCTION)},
    {&coprocessor_trace_tool, EVENT_BIT(EVENT_COPROC)},
    {&tls_trace_tool, EVENT_BIT(EVENT_TLS)},
    {&call_trace_tool, EVENT_BIT(EVENT_CALL)},
    {&tls_check_tool, 0},
};

Machine *machine_create_with_default_tools(const Target *target, const MachineOptions *options)
{
    MachineOptions all = *options;
    for (size_t i = 0; i < COUNT_OF(default_tools); i++) {
        if (!default_tools[i].for_traces || default_tools[i].for_traces & options->traces)
            machine_options_add_tool(&all, default_tools[i].type, NULL);
    }
    if (options->function)
        machine_options_add_tool(&all, &function_stack_tool, options->function);
    return machine_create(target, &all);
}
