/* --check cfi and frame-pointer: compare what an unwinder would find with the real calls. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType cfi_tool;
extern const ToolType frame_pointer_tool;
