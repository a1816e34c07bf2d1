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

bool machine_is_running(const Machine *machine)
{
    return machine->execution->running;
}

bool on_page_lookup(void *context, GuestAddr page)
{
    const Watcher *watcher = ((const Machine *)context)->execution->watcher;
    return (watcher && watcher->watches(watcher->context, page)) || tracing_watches(context, page);
}

void on_access(void *context, Access access, GuestAddr address, unsigned size)
{
    const Watcher *watcher = ((const Machine *)context)->execution->watcher;
    trace_access(context, access, address, size);
    if (watcher && watcher->accessed(watcher->context, access, address, size))
        engine_stop_after_instruction(STOP_WATCHPOINT);
}
