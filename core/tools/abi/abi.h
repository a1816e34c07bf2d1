/* --check abi: functions that change callee-saved registers, and calls with SP misaligned. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType abi_tool;
