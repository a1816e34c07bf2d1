#include "frontend/recording.h"

#include "core/journal/recorder.h"

#include <errno.h>

static int write_frame(void *context, const void *data, size_t size)
{
    OutputFile *file = context;
    Failure ignored;
    return output_open_stream(file, &ignored) ? write_growing(file->fd, data, size) : errno;
}

void recording_prepare(Settings *settings)
{
    OutputFile *file = &settings->outputs[OUTPUT_RECORDING];
    if (file->pattern && !settings->handover.given)
        settings->run.journal = journal_create(write_frame, file);
}

static bool check(Settings *settings, int error, Failure *failure)
{
    return !error || output_failed(&settings->outputs[OUTPUT_RECORDING], error, failure);
}

bool recording_begin(Settings *settings, Failure *failure)
{
    return !settings->run.journal || check(settings, journal_flush(settings->run.journal), failure);
}

bool recording_end(Settings *settings, Machine *machine, const char *reason, Failure *failure)
{
    return !settings->run.journal || !machine->recorder ||
           check(settings, recorder_write_end(machine, reason), failure);
}
