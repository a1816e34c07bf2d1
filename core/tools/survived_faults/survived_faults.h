/* Reports the faults that a run goes on from, which would otherwise pass without a word. */
#pragma once

#include "core/machine/tool.h"

extern const ToolType survived_faults_tool;
