/* faultline profile: a run that counts instructions by call stack. */
#include "frontend/cli/commands.h"
#include "frontend/commands/run.h"

static void list_functions(Machine *machine, Report *report)
{
    (void)machine;
    report->lists_functions = true;
}

int command_profile(Settings *settings)
{
    settings->run.machine.profile = true;
    return run_program(settings, &(RunExtras){.add_to_report = list_functions});
}
