/* Keeps each stack's depth over time, for the chart in the HTML report. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType stack_timeline_tool;
