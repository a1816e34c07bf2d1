/* Turns a fault that the run goes on from into a finding, once for each place. */
#include "core/tools/survived_faults/survived_faults.h"

#include "core/explain/diagnose/diagnose.h"

static void fault_survived(Tool *tool, GuestThread *thread, const Fault *fault, Survival survival)
{
    Machine *machine = tool->machine;
    bool by_option = survival == SURVIVES_BY_OPTION;
    if (findings_repeat(machine, by_option ? fault_finding_kind(fault) : FINDING_UNALIGNED_ACCESS,
                        fault->pc))
        return;
    (void)machine_current_thread(machine);
    findings_add(machine, by_option
                              ? diagnose_fault(machine, thread, fault)
                              : diagnose_survived_unaligned(machine, thread, fault,
                                                            survival == SURVIVES_BY_TRUNCATION));
}

const ToolType survived_faults_tool = {"survived-faults", .events.fault_survived = fault_survived};
