/* faultline stack: how much stack a program needs, and which calls use it. */
#include "frontend/cli/commands.h"
#include "frontend/commands/run.h"
#include "frontend/measure/minimum.h"

int command_stack(Settings *settings)
{
    return run_program(settings, &(RunExtras){minimum_prepare, minimum_add_to_report});
}
