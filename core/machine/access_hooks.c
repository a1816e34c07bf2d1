/* What becomes of an access that is unmapped, forbidden or unaligned. */
#include "core/machine/execution.h"

#include "core/explain/diagnose/diagnose.h"

bool on_bad_access(void *context, const Fault *fault)
{
    Machine *machine = context;
    const GuestThread *thread = machine_sync(machine);
    trace_fault(machine, thread, fault);
    if (!machine->options.continue_on_fault || fault->kind != FAULT_UNMAPPED)
        return false;
    if (!findings_repeat(machine, fault_finding_kind(fault), fault->pc))
        findings_add(machine, diagnose_fault(machine, thread, fault));
    return true;
}

/*
 * Before ARMv6, Linux lets the core have its way, which is to ignore the low address bits. From
 * then on it repeats a multiple access piece by piece, and gives up on any other. A 3DS mends none.
 */
static UnalignedResult unaligned_result(const Target *target, AccessForm form)
{
    if (!cpu_model_has(target->cpu, FEATURE_V6))
        return UNALIGNED_DROPS_LOW_BITS;
    return target->system == SYSTEM_LINUX && form == FORM_MULTIPLE ? UNALIGNED_WORKS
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
    if (!findings_repeat(machine, FINDING_UNALIGNED_ACCESS, fault->pc))
        findings_add(machine, diagnose_survived_unaligned(machine, machine_sync(machine), fault,
                                                          result == UNALIGNED_DROPS_LOW_BITS));
    return result;
}
