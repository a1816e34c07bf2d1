/* faultline profile: a run that counts instructions by call stack. */
#include "core/tools/profile/profile.h"
#include "core/tools/heap_profile/heap_profile.h"
#include "frontend/cli/commands.h"
#include "frontend/commands/run.h"

static void list_functions(Machine *machine, Report *report)
{
    (void)machine;
    report->lists_functions = true;
}

int command_profile(Settings *settings)
{
    machine_options_add_tool(&settings->run.machine, &profile_tool, NULL);
    machine_options_add_tool(&settings->run.machine, &heap_profile_tool, NULL);
    return run_program(settings, &(RunExtras){.add_to_report = list_functions});
}
