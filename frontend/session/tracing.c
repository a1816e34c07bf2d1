#include "frontend/session/tracing.h"

#include "frontend/output/streamed_file.h"
#include "frontend/process/console.h"

#include <unistd.h>

static TraceWriter *writer; /* or NULL */
static bool is_child;

static void on_event(void *context, Machine *machine, const Event *event)
{
    (void)context;
    if (writer)
        trace_write(writer, machine, event);
}

static void on_stop(void *context)
{
    (void)context;
    tracing_flush();
}

void tracing_prepare(Settings *settings)
{
    MachineOptions *options = &settings->run.machine;
    options->on_event = on_event;
    options->on_stop = options->traces ? on_stop : NULL;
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
