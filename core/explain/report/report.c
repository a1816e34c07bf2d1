/* Gathers the report of a run that has ended, and works out its exit status. */
#include "core/explain/report/report.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/stack_checks.h"
#include "core/explain/report/stack_bound.h"
#include "core/explain/report/stack_needs.h"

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
    if (machine->outcome.kind != OUTCOME_EXIT && machine->outcome.kind != OUTCOME_RUNNING)
        findings_keep_latest(machine->findings);
    machine_finish(machine);
    check_stacks(machine);
    Report report = {
        .program = machine->target.program,
        .target = &machine->target,
        .outcome = machine->outcome,
        .status = report_status(machine->outcome, machine->findings),
        .instructions = machine->instructions,
        .findings = machine->findings,
        .stack_budget = machine->options.stack_budget,
    };
    machine_add_to_report(machine, &report);
    return report;
}

void report_add_stacks(Report *report, Machine *machine)
{
    for (size_t i = 0; i < stacks_count(machine->stacks); i++) {
        const Stack *stack = stacks_at(machine->stacks, i);
        StackReport entry = {*stack_spec(stack), stack_peak(stack),
                             .high_water = stack_high_water(stack)};
        if (i < MAX_STACKS_WITH_CALLS)
            entry.deepest = deepest_calls(machine, stack);
        arrput(report->stacks, entry);
    }
}

void report_free(Report *report)
{
    for (size_t i = 0; i < arrlenu(report->stacks); i++)
        backtrace_free(&report->stacks[i].deepest);
    arrfree(report->stacks);
    stack_needs_free(report->needs);
    for (size_t i = 0; i < arrlenu(report->bounds); i++) {
        arrfree(report->bounds[i].path);
        arrfree(report->bounds[i].unreached);
    }
    arrfree(report->bounds);
    json_decref(report->extra);
}
