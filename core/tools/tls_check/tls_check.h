/* Checks each thread's thread-local block once, when the thread first uses it. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType tls_check_tool;
