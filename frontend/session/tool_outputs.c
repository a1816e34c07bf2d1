/* Has each tool whose option names a file write it, and passes results between processes. */
#include "frontend/session/tool_outputs.h"

#include "core/base/alloc.h"
#include "core/machine/tool.h"

#include <string.h>

static Tool *tool_of(const Settings *settings, const Machine *machine, size_t kind)
{
    return settings->output_tools[kind] ? machine_tool(machine, settings->output_tools[kind])
                                        : NULL;
}

char *tool_output_message(const Settings *settings, Machine *machine, OutputKind kind)
{
    Tool *tool = tool_of(settings, machine, kind);
    if (!tool || !tool->type->output.merge)
        return NULL;
    char *text = NULL;
    size_t size = 0;
    FILE *stream = alloc_stream(&text, &size);
    (void)fprintf(stream, "%s\n", tool->type->name);
    tool_write(tool, stream);
    alloc_stream_end(stream);
    return text;
}

void tool_outputs_clear(const Settings *settings, Machine *machine)
{
    for (size_t kind = 0; kind < OUTPUT_COUNT; kind++) {
        Tool *tool = tool_of(settings, machine, kind);
        if (tool)
            tool_clear(tool);
    }
}

bool tool_output_merge(const Settings *settings, Machine *machine, char *message)
{
    for (size_t kind = 0; kind < OUTPUT_COUNT; kind++) {
        Tool *tool = tool_of(settings, machine, kind);
        size_t length = tool && tool->type->output.merge ? strlen(tool->type->name) : 0;
        if (length && strncmp(message, tool->type->name, length) == 0 && message[length] == '\n') {
            tool->type->output.merge(tool, message + length + 1);
            return true;
        }
    }
    return false;
}

static void write_results(FILE *stream, const void *context)
{
    tool_write((Tool *)context, stream);
}

bool tool_outputs_write(const Settings *settings, Machine *machine, Failure *failure)
{
    bool written = true;
    for (size_t kind = 0; kind < OUTPUT_COUNT; kind++) {
        Tool *tool = tool_of(settings, machine, kind);
        if (tool && !output_replace(&settings->outputs[kind], write_results, tool, failure))
            written = false;
    }
    return written;
}
