/* Asks the engine to mark every branch and comparison in one map. */
#include "core/tools/fuzz_feedback/fuzz_feedback.h"

static void start(Tool *tool)
{
    *(FeedbackMap *)tool->data = *(const FeedbackMap *)tool->argument;
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    (void)instruction;
    probes->feedback = *(const FeedbackMap *)tool->data;
}

const ToolType fuzz_feedback_tool = {
    .name = "fuzz-feedback",
    .data_size = sizeof(FeedbackMap),
    .events = {.start = start, .translating = translating},
};
