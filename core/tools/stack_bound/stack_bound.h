/*
 * --bound: works out from the code, and from the indirect calls that runs have made, how deep each
 * stack can go. What it has seen survives a reset, so it can speak for many runs.
 */
#pragma once

#include "core/machine/tool.h"

/* The bound starts at --function, --entry or `main`. The machine must be created with it. */
extern const ToolType stack_bound_tool;
