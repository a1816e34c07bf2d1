/* Writes events, one a line, as text or as JSON. */
#pragma once

#include "core/machine/machine.h"

typedef enum TraceFormat {
    TRACE_TEXT,
    TRACE_JSONL,
} TraceFormat;

typedef struct TraceWriter TraceWriter;

/* As --trace and the "event" key spell it. */
const char *trace_name(EventKind kind);

/* `shared` says that the guest may write to the same stream, so that order matters. */
TraceWriter *trace_writer_create(int fd, TraceFormat format, bool shared);

/* From now on each line names this process. */
void trace_set_process(TraceWriter *writer, int process);

/* Call before the machine that it has traced is destroyed, if another follows. */
void trace_forget_machine(TraceWriter *writer);

void trace_write(TraceWriter *writer, Machine *machine, const Event *event);

/* Returns 0, or the errno of the first write that failed. Only whole lines are ever written. */
int trace_flush(TraceWriter *writer);
