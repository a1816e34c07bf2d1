/* What becomes of an access that is unmapped, forbidden or unaligned. */
#include "core/machine/execution.h"

bool on_bad_access(void *context, const Fault *fault)
{
    Machine *machine = context;
    const GuestThread *thread = machine_current_thread(machine);
    trace_fault(machine, thread, fault);
    if (!machine->options.continue_on_fault || fault->kind != FAULT_UNMAPPED)
        return false;
    NOTIFY(machine, fault_survived, machine->execution->thread, fault, SURVIVES_BY_OPTION);
    return true;
}

/* Before ARMv6 the core ignores the low address bits. Later ones trap, and the kernel may help. */
static UnalignedResult unaligned_result(const Target *target, AccessForm form)
{
    if (!cpu_model_has(target->cpu, FEATURE_V6))
        return UNALIGNED_DROPS_LOW_BITS;
    return target->platform->fixes_unaligned_multiples && form == FORM_MULTIPLE ? UNALIGNED_WORKS
                                                                                : UNALIGNED_FAULTS;
}

UnalignedResult on_unaligned(void *context, const Fault *fault)
{
    Machine *machine = context;
    UnalignedResult result = unaligned_result(&machine->target, fault->form);
    uint64_t after = machine->execution->instructions_before + engine_executed() + 1;
    /* One instruction counts once, however many words it moves. */
    if (result == UNALIGNED_FAULTS || machine->execution->unaligned_after == after)
        return result;
    machine->execution->unaligned_after = after;
    NOTIFY(machine, fault_survived, machine->execution->thread, fault,
           result == UNALIGNED_WORKS ? SURVIVES_BY_KERNEL_FIXUP : SURVIVES_BY_TRUNCATION);
    return result;
}
