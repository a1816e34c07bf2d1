/* The half of --check cache that finds code which runs before it has been flushed. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType stale_code_tool;
