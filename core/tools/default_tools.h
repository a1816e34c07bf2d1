/* The tools that a run gets without being asked for by name. */
#pragma once

#include "core/machine/machine.h"

/* As machine_create, with the checks of every run, and the tools that the options imply. */
Machine *machine_create_with_default_tools(const Target *target, const MachineOptions *options);
