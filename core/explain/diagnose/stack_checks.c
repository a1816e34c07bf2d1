/* Judges each stack's peak against its size and the budget, once a run is over. */
#include "core/explain/diagnose/stack_checks.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/explain.h"
#include "core/explain/diagnose/stack_groups.h"

Backtrace deepest_calls(Machine *machine, const Stack *stack)
{
    CallChain chain = stack_deepest(stack);
    Backtrace backtrace = backtrace_from_chain(machine->symbols, &chain);
    free(chain.frames);
    bool is_whole = !backtrace.omitted && !machine->options.function;
    if (stack_spec(stack)->kind == STACK_SIGNAL && backtrace.frames && is_whole)
        frame_name_as_signal(&arrlast(backtrace.frames));
    return backtrace;
}

static Finding *finding_at_peak(Machine *machine, const Stack *stack, FindingKind kind)
{
    Finding *finding = finding_create(kind);
    finding->thread = stack_spec(stack)->thread;
    finding->identity = stack_spec(stack)->top;
    /* Under --function, the calls on record may not be those that went deepest. */
    if (kind == FINDING_STACK_BUDGET || stack_peak_is_deepest(stack))
        finding->backtrace = deepest_calls(machine, stack);
    finding->pc = finding->backtrace.frames ? finding->backtrace.frames->pc : 0;
    Phrase origin = phrase_stack_origin(machine, stack_spec(stack));
    if (origin.text[0])
        finding_note(finding, "%s", origin.text);
    return finding;
}

static void check_budget(Machine *machine, const Stack *stack)
{
    const MachineOptions *options = &machine->options;
    uint64_t peak = stack_peak(stack);
    if (!options->stack_budget || peak <= options->stack_budget)
        return;
    Finding *finding = finding_at_peak(machine, stack, FINDING_STACK_BUDGET);
    Phrase below =
        options->function ? phrase(" below the entry of %s", options->function) : (Phrase){""};
    finding_message(finding, "%s peaked at %s%s, over its budget of %s",
                    phrase_stack(stack_spec(stack)).text, phrase_bytes(peak).text, below.text,
                    phrase_bytes(options->stack_budget).text);
    findings_add(machine, finding);
}

static void report_outgrown(Machine *machine, const StackGroup *group)
{
    const StackSpec *spec = stack_spec(group->deepest);
    Finding *finding = finding_at_peak(machine, group->deepest, FINDING_STACK_OVERFLOW);
    finding_message(finding, "%s (%s) would overflow: it reached %s", phrase_stack(spec).text,
                    phrase_bytes(spec->size).text,
                    phrase_bytes(stack_high_water(group->deepest)).text);
    finding->count = group->count;
    findings_add(machine, finding);
}

/* One that passed even its enlarged room has its finding already. */
static void check_sizes(Machine *machine)
{
    const Stack **outgrown = NULL;
    for (size_t i = 0; i < stacks_count(machine->stacks); i++) {
        const Stack *stack = stacks_at(machine->stacks, i);
        if (stack_spec(stack)->enlarged_size && stack_outgrown(stack) &&
            !stack_overflowed_enlarged(stack))
            arrput(outgrown, stack);
    }
    StackGroup *groups = group_stacks(outgrown, stack_high_water, true);
    for (size_t i = 0; i < arrlenu(groups); i++)
        report_outgrown(machine, &groups[i]);
    arrfree(groups);
}

/* A gate that measured nothing must not pass. */
static void report_missing_function(Machine *machine)
{
    const char *name = machine->options.function;
    Finding *finding = finding_create(FINDING_STACK_BUDGET);
    Symbol symbol;
    if (symbols_find(machine->symbols, name, &symbol)) {
        finding_message(finding, "%s was never called, so nothing was measured", name);
        finding_help(finding, "give an input that reaches it; if it was inlined, name its caller");
    } else {
        finding_message(finding, "the program has no function %s, so nothing was measured", name);
        finding_help(finding, "--function needs a symbol, which stripping or inlining removes");
    }
    findings_add(machine, finding);
}

void check_stacks(Machine *machine)
{
    bool crashed = machine->outcome.kind == OUTCOME_CRASH;
    bool measured = !machine->options.function || machine->options.is_child;
    check_sizes(machine);
    for (size_t i = 0; i < stacks_count(machine->stacks); i++) {
        const Stack *stack = stacks_at(machine->stacks, i);
        measured |= stack_is_measured(stack);
        if (!crashed)
            check_budget(machine, stack);
    }
    if (!measured && !crashed)
        report_missing_function(machine);
}
