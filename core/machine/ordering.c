/* Passes on to the tools the order that the kernel puts threads in. */
#include "core/machine/execution.h"

bool machine_follows_ordering(const Machine *machine)
{
    return LISTENERS(machine, synchronised_in_kernel) != 0;
}

void machine_note_order(Machine *machine, GuestThread *thread, Ordering ordering, uint64_t object)
{
    NOTIFY(machine, synchronised_in_kernel, thread, ordering, object);
}

void machine_note_system_use(Machine *machine, GuestThread *thread, SystemUse use, uint64_t first,
                             uint64_t count)
{
    NOTIFY(machine, syscall_used_resource, thread, use, first, count);
}
