/* Counts instructions by call stack, for `faultline profile` and the flame graph. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType profile_tool;
