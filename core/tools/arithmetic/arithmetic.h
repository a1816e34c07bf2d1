/* --check arithmetic: conversions and divisions that x86 and ARM silently answer differently. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType arithmetic_tool;
