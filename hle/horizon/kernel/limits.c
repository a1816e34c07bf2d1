/* Counts the kernel objects of each kind, and reports who holds them when there are too many. */
#include "hle/horizon/kernel/limits.h"

#include "core/base/alloc.h"

#include <stdlib.h>

void console_refuses(const Thread *caller, const char *help, const char *format, ...)
{
    Machine *machine = caller->horizon->machine;
    va_list arguments;
    va_start(arguments, format);
    char *message = alloc_vprintf(format, arguments);
    va_end(arguments);
    if (!findings_count_repeated_text(machine->findings, FINDING_CONSOLE_LIMIT, message)) {
        Finding *finding =
            diagnose_here(machine, caller->task->thread, FINDING_CONSOLE_LIMIT, "%s", message);
        if (help)
            finding_help(finding, "%s", help);
        findings_add(machine, finding);
    }
    free(message);
}
