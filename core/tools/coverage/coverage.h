/* --coverage: how often each source line, function and branch ran, in lcov's format. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType coverage_tool;
