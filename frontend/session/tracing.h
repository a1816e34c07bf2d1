/* --trace: takes a machine's events to the console or to --trace-file. */
#pragma once

#include "frontend/cli/settings.h"

/* Adds the tool that writes the events. The file is not touched yet. */
void tracing_prepare(Settings *settings);
/* Call once the program has loaded. */
bool tracing_begin(Settings *settings, Failure *failure);
/* From now on each line names this process, and the file's fate is left to the first one. */
void tracing_in_child(void);
/* For a replay whose program has been replaced. */
void tracing_forget_machine(void);
void tracing_flush(void);
/* False if the file could not be written. */
bool tracing_end(Settings *settings, Failure *failure);
