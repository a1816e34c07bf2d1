/* Lets a debugger stop at every instruction of some kind, without knowing their addresses. */
#pragma once

#include "core/engine/probes.h"

/* In a tool's `translating`: has the run stop before the instruction, as at a breakpoint. */
void tool_break_at_instruction(Probes *probes);
