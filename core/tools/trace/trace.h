/* The tools that find the events of --trace calls, instructions, coproc and tls. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType call_trace_tool;
extern const ToolType instruction_trace_tool;
extern const ToolType coprocessor_trace_tool;
extern const ToolType tls_trace_tool;
