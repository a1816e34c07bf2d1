/* The tool that tells a fuzzer where an input has led. */
#pragma once

#include "core/machine/tool.h"

/* Its argument is a FeedbackMap, which it copies. */
extern const ToolType fuzz_feedback_tool;
