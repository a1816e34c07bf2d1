#include "core/report/report.h"

#include "core/base/containers.h"

#include <jansson.h>

/* Later stacks are listed with their peaks alone. */
enum {
    MAX_STACKS_WITH_CALLS = 256
};

int report_status(Outcome outcome, const Findings *findings)
{
    if (outcome.kind == OUTCOME_CRASH)
        return STATUS_SIGNAL_BASE + outcome.code;
    if (outcome.kind == OUTCOME_LIMIT || outcome.kind == OUTCOME_DEADLOCK)
        return outcome.code ? STATUS_SIGNAL_BASE + outcome.code : STATUS_LIMIT;
    /* A parent sees only the low byte, where 256 would pass for success. */
    if (outcome.code)
        return outcome.code & UINT8_MAX ? outcome.code & UINT8_MAX : 1;
    Finding *const *list = findings_list(findings);
    for (size_t i = 0; i < arrlenu(list); i++) {
        if (list[i]->severity == SEVERITY_ERROR)
            return STATUS_ERROR_FINDING;
    }
    return 0;
}

Report report_of_run(Machine *machine)
{
    if (machine->outcome.kind != OUTCOME_EXIT)
        findings_keep_latest(machine->findings);
    for (size_t i = 0; machine->outcome.kind == OUTCOME_EXIT && i < arrlenu(machine->threads); i++)
        machine_thread_ends(machine, machine->threads[i]);
    return (Report){
        .program = machine->target.program,
        .target = &machine->target,
        .outcome = machine->outcome,
        .status = report_status(machine->outcome, machine->findings),
        .instructions = machine->instructions,
        .findings = machine->findings,
    };
}

void report_add_stacks(Report *report, Machine *machine)
{
    for (size_t i = 0; i < stacks_count(machine->stacks); i++) {
        const Stack *stack = stacks_at(machine->stacks, i);
        StackReport entry = {.spec = *stack_spec(stack), .peak = stack_peak(stack)};
        if (i < MAX_STACKS_WITH_CALLS) {
            CallChain chain = stack_deepest(stack);
            entry.deepest = backtrace_from_chain(machine->symbols, &chain);
            free(chain.frames);
        }
        arrput(report->stacks, entry);
    }
}

void report_free(Report *report)
{
    for (size_t i = 0; i < arrlenu(report->stacks); i++)
        backtrace_free(&report->stacks[i].deepest);
    arrfree(report->stacks);
    json_decref(report->extra);
}
