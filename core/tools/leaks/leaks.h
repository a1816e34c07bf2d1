/* --check leaks: blocks and handles that the program can no longer reach when it exits. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType leaks_tool;
