/* --function: measures only the stack below the entries of one function. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType function_stack_tool;
