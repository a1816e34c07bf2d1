/* Accesses that someone wants to hear of: a watcher, and --trace tls. */
#include "core/machine/execution.h"

void machine_watch(Machine *machine, const Watcher *watcher)
{
    machine->execution->watcher = watcher;
    if (watcher)
        engine_watch(watcher->start, watcher->end, watcher->accesses);
    else
        engine_watch(0, 0, 0);
    engine_forget_pages();
}

bool on_page_lookup(void *context, GuestAddr page)
{
    const Machine *machine = context;
    const Watcher *watcher = machine->execution->watcher;
    return (watcher && watcher->watches(watcher->context, page)) || tracing_watches(machine, page);
}

void on_access(void *context, Access access, GuestAddr address, unsigned size)
{
    Machine *machine = context;
    const Watcher *watcher = machine->execution->watcher;
    trace_access(machine, access, address, size);
    if (watcher && watcher->accessed(watcher->context, access, address, size))
        engine_stop_after_instruction(STOP_WATCHPOINT);
}
