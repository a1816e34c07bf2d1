/* --check heap: overflows, uses after free, bad frees and overlapping copies. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType heap_tool;
