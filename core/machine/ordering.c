/* Passes on to the tools the order that the kernel puts threads in. */
#include "core/machine/execution.h"

bool machine_follows_ordering(const Machine *machine)
{
    return LISTENERS(machine, ordered) != 0;
}

void machine_note_order(Machine *machine, GuestThread *thread, Ordering ordering, uint64_t object)
{
    NOTIFY(machine, ordered, thread, ordering, object);
}
