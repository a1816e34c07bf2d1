/* --check races: finds data races, and locks that are taken in conflicting orders. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType races_tool;
