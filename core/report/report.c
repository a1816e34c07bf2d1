#include "core/report/report.h"

#include "core/base/containers.h"
#include "core/report/diagnose.h"
#include "core/report/phrase.h"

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

static Backtrace deepest_calls(Machine *machine, const Stack *stack)
{
    CallChain chain = stack_deepest(stack);
    Backtrace backtrace = backtrace_from_chain(machine->symbols, &chain);
    free(chain.frames);
    return backtrace;
}

static void check_budget(Machine *machine, const Stack *stack)
{
    uint64_t budget = machine->options.stack_budget;
    uint64_t peak = stack_peak(stack);
    if (peak <= budget)
        return;
    Finding *finding = finding_create(FINDING_STACK_BUDGET);
    finding->thread = stack_spec(stack)->thread;
    finding->backtrace = deepest_calls(machine, stack);
    finding->pc = finding->backtrace.frames ? finding->backtrace.frames->pc : 0;
    finding_message(finding, "%s peaked at %s, over its budget of %s",
                    phrase_stack(stack_spec(stack)).text, phrase_bytes(peak).text,
                    phrase_bytes(budget).text);
    findings_add(machine, finding);
}

/* What can be judged only once the program has ended by itself. */
static void check_at_exit(Machine *machine)
{
    for (size_t i = 0; i < arrlenu(machine->threads); i++)
        machine_thread_ends(machine, machine->threads[i]);
    for (size_t i = 0; machine->options.stack_budget && i < stacks_count(machine->stacks); i++)
        check_budget(machine, stacks_at(machine->stacks, i));
}

Report report_of_run(Machine *machine)
{
    if (machine->outcome.kind == OUTCOME_EXIT)
        check_at_exit(machine);
    else if (machine->outcome.kind != OUTCOME_RUNNING)
        findings_keep_latest(machine->findings);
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
    json_decref(report->extra);
}
