/* The tool that writes trace events out, and the life of its file. */
#include "frontend/session/tracing.h"

#include "core/machine/tool.h"
#include "frontend/output/streamed_file.h"
#include "frontend/process/console.h"

#include <unistd.h>

static TraceWriter *writer; /* or NULL */
static bool is_child;

static void traced(Tool *tool, const Event *event)
{
    if (writer)
        trace_write(writer, tool->machine, event);
}

/* At every stop, so that lines keep their order with the guest's own output and survive a kill. */
static void flush(Tool *tool, FlushCause cause)
{
    (void)tool, (void)cause;
    tracing_flush();
}

static void forked(Tool *tool)
{
    (void)tool;
    tracing_in_child();
}

static const ToolType trace_writer_tool = {
    "trace-writer", .events = {.traced = traced, .flush = flush, .forked = forked}};

void tracing_prepare(Settings *settings)
{
    if (settings->run.machine.traces)
        machine_options_add_tool(&settings->run.machine, &trace_writer_tool, NULL);
}

bool tracing_begin(Settings *settings, Failure *failure)
{
    OutputFile *file = &settings->outputs[OUTPUT_TRACE];
    if (!settings->run.machine.traces)
        return true;
    if (file->pattern && !streamed_file_open(file, failure))
        return false;
    writer = trace_writer_create(file->pattern ? file->fd : console_descriptor(),
                                 settings->trace_format, !file->pattern);
    if (is_child)
        trace_set_process(writer, getpid());
    return true;
}

void tracing_in_child(void)
{
    is_child = true;
    if (writer)
        trace_set_process(writer, getpid());
}

void tracing_forget_machine(void)
{
    if (writer)
        trace_forget_machine(writer);
}

void tracing_flush(void)
{
    if (writer)
        (void)trace_flush(writer); /* it gives the same error again at the end */
}

bool tracing_end(Settings *settings, Failure *failure)
{
    OutputFile *file = &settings->outputs[OUTPUT_TRACE];
    const int error = writer ? trace_flush(writer) : 0;
    return !file->pattern || is_child || streamed_file_end(file, error, failure);
}
