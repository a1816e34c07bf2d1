/* Lists the tests that a program's output tells of, for --junit. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType tests_tool;
