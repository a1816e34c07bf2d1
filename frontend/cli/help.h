/* What faultline says about itself, on stdout. Each returns the exit status. */
#pragma once

#include "frontend/cli/settings.h"

int print_help(Settings *settings);
int print_whole_help(Settings *settings);
int print_version(Settings *settings);
int print_cpus(Settings *settings);
