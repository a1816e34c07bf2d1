/* Memory in a profile: the peak of each heap, by call site. It changes nothing in the program. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType heap_profile_tool;
