/* The files that tools write, each covering a guest and all of its child processes. */
#pragma once

#include "frontend/cli/settings.h"

/* For another process to merge: the tool's name, a line break and its results. NULL if none. */
char *tool_output_message(const Settings *settings, Machine *machine, OutputKind kind);
/* Call once that message has been sent, and in a new child process. */
void tool_outputs_clear(const Settings *settings, Machine *machine);
/* False if it is no such message. */
bool tool_output_merge(const Settings *settings, Machine *machine, char *message);

bool tool_outputs_write(const Settings *settings, Machine *machine, Failure *failure);
