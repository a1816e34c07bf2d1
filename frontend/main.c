/* faultline's entry point: parses the command line and runs the command. */
#include "frontend/cli/commands.h"
#include "frontend/cli/parse.h"
#include "frontend/process/console.h"
#include "frontend/session/binfmt.h"
#include "frontend/session/throwaway.h"

#include <unistd.h>

static void end_with_failure(const Failure *failure)
{
    _exit(console_failure(failure));
}

int main(int argc, char **argv)
{
    /* Static, so that what the settings own needs no freeing on the way out. */
    static Settings settings;
    Failure failure;
    fatal_set_handler(end_with_failure);
    argv = binfmt_start(&argc, argv, &settings);
    if (!parse_command_line(argc, argv, &settings, &failure) ||
        !throwaway_from_options(&settings, &failure))
        return console_failure(&failure);
    if (!settings.exec_state.given)
        console_open();
    return settings.action(&settings);
}
