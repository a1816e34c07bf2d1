/* Connects a run's journal to the file that --record names. */
#include "frontend/session/recording.h"

#include "core/tools/recorder/recorder.h"
#include "frontend/output/streamed_file.h"

#include <errno.h>

static int earlier_error; /* after a frame that was lost, no other may follow */

static int write_frame(void *context, const void *data, size_t size)
{
    OutputFile *file = context;
    Failure ignored;
    if (earlier_error)
        return earlier_error;
    return streamed_file_open(file, &ignored) ? streamed_file_write(file->fd, data, size) : errno;
}

void recording_prepare(Settings *settings, int error_before_exec)
{
    earlier_error = error_before_exec;
    OutputFile *file = &settings->outputs[OUTPUT_RECORDING];
    if (file->pattern && !settings->run.machine.is_child)
        settings->run.journal = journal_create(write_frame, file);
}

bool recording_begin(Settings *settings, Failure *failure)
{
    const int error = settings->run.journal ? journal_flush(settings->run.journal) : 0;
    OutputFile *file = &settings->outputs[OUTPUT_RECORDING];
    if (error && !settings->exec_state.given)
        streamed_file_cancel(file);
    return !error || streamed_file_end(file, error, failure);
}

bool recording_end(Settings *settings, struct Recorder *recorder, const char *reason,
                   Failure *failure)
{
    return !recorder_is_on(recorder) ||
           streamed_file_end(&settings->outputs[OUTPUT_RECORDING],
                             recorder_write_end(recorder, reason), failure);
}
