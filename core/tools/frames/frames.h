/*
 * Estimates the cycles of each frame, for `profile`, --html and --frame-budget. A guest system
 * that has frames attaches this to a machine that has the profile tool, and says where they end.
 */
#pragma once

#include "core/machine/tool.h"

/* Its argument points to the budget in nanoseconds, which is 0 for none. */
extern const ToolType frames_tool;

/* The thread runs beside the main one, on another core, so its work is no part of a frame. */
void frames_tool_leave_out(Tool *tool, const GuestThread *thread);

/* The work since the last call was one frame, unless it is said not to count. */
void frames_tool_end_frame(Tool *tool, uint64_t next_number, uint64_t cycles_per_second,
                           bool counts);
