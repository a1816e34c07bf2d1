/* --check uninit: reports a value that was never set when it decides what the program does. */
#pragma once

#include "core/machine/machine.h"

extern const ToolType uninit_tool;
