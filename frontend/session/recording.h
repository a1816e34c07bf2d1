/* --record: the file behind a run's journal. */
#pragma once

#include "frontend/cli/settings.h"

/* Sets settings->run.journal, if a recording was asked for. The file is not touched yet. */
void recording_prepare(Settings *settings, int error_before_exec);
/* Once the program has loaded, writes the start of the file. */
bool recording_begin(Settings *settings, Failure *failure);
/* `reason` says why it stops if the run has no outcome. Does nothing in a child process. */
bool recording_end(Settings *settings, struct Recorder *recorder, const char *reason,
                   Failure *failure);
