/* Turns a command line into settings. */
#pragma once

#include "frontend/cli/settings.h"

/*
 * Fills zeroed settings from FAULTLINE_OPTIONS and then the command line, and prepares the output
 * files. The settings point into `argv`.
 */
bool parse_command_line(int argc, char **argv, Settings *settings, Failure *failure);
