/* Counts instructions by call stack, for `faultline profile` and the flame graph. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType profile_tool;

/* The call stacks so far, in the order of profile_counters. The machine must have the tool. */
const struct CallNode *profile_call_stacks(const Machine *machine);
