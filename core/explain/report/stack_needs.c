/* Works out how much each stack needs, from its peak. */
#include "core/explain/report/stack_needs.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/explain.h"
#include "core/explain/diagnose/stack_checks.h"
#include "core/explain/diagnose/stack_groups.h"
#include "core/explain/diagnose/stack_settings.h"

#include <inttypes.h>

enum {
    MAX_NEEDS = 64
};

static void advise(StackNeed *need)
{
    const StackSpec *spec = &need->stack.spec;
    StackSetting setting;
    if (!need->bytes || !stack_setting(spec, &need->stack.deepest, &setting) || !setting.before)
        return;
    uint64_t overhead = spec->overhead + spec->start_up_data;
    uint64_t bytes = align_up(need->bytes + overhead, setting.step);
    need->value = max_u64(bytes, spec->least) / setting.unit;
    need->setting = phrase("%s%" PRIu64 "%s", setting.before, need->value, setting.after);
    if (bytes < spec->least)
        need->reason = phrase("the least that the system accepts");
    else if (setting.overhead)
        need->reason =
            phrase("with %s for %s, in whole pages", phrase_bytes(overhead).text, setting.overhead);
    else if (spec->kind == STACK_SIGNAL)
        need->reason = phrase("with the kernel's signal frame");
}

/* The loader's stack, which libctru leaves during start-up, is not the program's to size. */
static bool is_worth_listing(const Machine *machine, const Stack *stack, bool before_main)
{
    bool loaders = machine->target.platform->starts_on_loader_stack && before_main;
    return stack_is_measured(stack) &&
           (stack_spec(stack)->kind != STACK_OTHER || (stack_peak(stack) && !loaders));
}

static const Stack **stacks_to_list(const Machine *machine)
{
    const Stack **listed = NULL;
    bool before_main = true;
    for (size_t i = 0; i < stacks_count(machine->stacks); i++) {
        const Stack *stack = stacks_at(machine->stacks, i);
        before_main &= stack_spec(stack)->kind != STACK_MAIN;
        if (is_worth_listing(machine, stack, before_main))
            arrput(listed, stack);
    }
    return listed;
}

static uint64_t bytes_needed(const Stack *stack)
{
    return stack && !stack_overflowed_enlarged(stack) ? stack_high_water(stack) : 0;
}

void report_add_needs(Report *report, Machine *machine, uint64_t minimum_stack)
{
    StackNeeds *needs = report->needs = NEW(StackNeeds);
    needs->function = machine->options.function;
    needs->minimum_stack =
        minimum_stack ? minimum_stack : bytes_needed(stacks_main(machine->stacks));
    StackGroup *groups = group_stacks(stacks_to_list(machine), stack_peak, false);
    for (size_t i = 0; i < arrlenu(groups); i++) {
        const Stack *stack = groups[i].deepest;
        const StackSpec *spec = stack_spec(stack);
        if (i >= MAX_NEEDS) {
            needs->omitted += groups[i].count;
            continue;
        }
        StackNeed need = {
            .stack = {*spec, stack_peak(stack), stack_high_water(stack),
                      deepest_calls(machine, stack)},
            .count = groups[i].count,
            .bytes = spec->kind == STACK_MAIN ? needs->minimum_stack : bytes_needed(stack),
            .origin = phrase_stack_origin(machine, spec),
        };
        /* A group was chosen by one function's use, which does not size its stacks. */
        if (!needs->function || spec->kind == STACK_MAIN)
            advise(&need);
        arrput(needs->list, need);
    }
    arrfree(groups);
}

void stack_needs_free(StackNeeds *needs)
{
    for (size_t i = 0; needs && i < arrlenu(needs->list); i++)
        backtrace_free(&needs->list[i].stack.deepest);
    if (needs)
        arrfree(needs->list);
    free(needs);
}
