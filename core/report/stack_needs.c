#include "core/report/stack_needs.h"

#include "core/base/containers.h"
#include "core/report/explain.h"
#include "core/report/stack_checks.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_NEEDS = 64
};

/* How each StackSpec.setting is written, around its value. */
typedef struct SettingForm {
    const char *name;
    const char *before, *after;
    uint64_t step, unit;
    const char *overhead; /* what StackSpec.overhead pays for */
} SettingForm;

static const SettingForm forms[] = {
    {"ulimit -s", "ulimit -s ", "", GUEST_PAGE_SIZE, 1024,
     "arguments, environment and the kernel's own data"},
    {"pthread_attr_setstacksize", "pthread_attr_setstacksize(&attributes, ", ")", GUEST_PAGE_SIZE,
     1, "thread-local variables and libc's record"},
    {"sigaltstack", "ss_size = ", "", 16, 1, NULL},
    {"__stacksize__", "u32 __stacksize__ = ", ";", 8, 1, NULL},
    {"threadCreate", "threadCreate(entry, argument, ", ", ...)", 8, 1, NULL},
    {"svcCreateThread", "u8 stack[", "]", 8, 1, NULL},
    {"--thread-stack-size", "--thread-stack-size ", "", 8, 1, NULL},
    {"--stack-size", "--stack-size ", "", 8, 1, NULL},
};

static void advise(StackNeed *need)
{
    const StackSpec *spec = &need->stack.spec;
    const SettingForm *form = forms;
    while (form < forms + COUNT_OF(forms) && spec->setting &&
           strcmp(form->name, spec->setting) != 0)
        form++;
    if (!spec->setting || form == forms + COUNT_OF(forms) || !need->bytes)
        return;
    uint64_t overhead = spec->overhead + spec->start_up_data;
    uint64_t bytes = align_up(need->bytes + overhead, form->step);
    need->value = max_u64(bytes, spec->least) / form->unit;
    need->setting = is_rust_thread(spec, &need->stack.deepest)
                        ? phrase("Builder::new().stack_size(%" PRIu64 ")", need->value)
                        : phrase("%s%" PRIu64 "%s", form->before, need->value, form->after);
    if (bytes < spec->least)
        need->reason = phrase("the least that the system accepts");
    else if (form->overhead)
        need->reason =
            phrase("with %s for %s, in whole pages", phrase_bytes(overhead).text, form->overhead);
    else if (spec->kind == STACK_SIGNAL)
        need->reason = phrase("with the kernel's signal frame");
}

typedef struct Group {
    struct GroupKey {
        uint64_t kind, size;
        GuestAddr calls[COUNT_OF((StackOrigin){0}.calls)];
    } key;
    const Stack *deepest;
    size_t count;
} Group;

static double fullness(const Stack *stack)
{
    const StackSpec *spec = stack_spec(stack);
    return spec->size ? (double)stack_reach(stack) / (double)spec->size : 0;
}

int stack_compare_fullness(const Stack *a, const Stack *b)
{
    int order = (stack_spec(b)->kind == STACK_MAIN) - (stack_spec(a)->kind == STACK_MAIN);
    if (!order)
        order = (fullness(b) > fullness(a)) - (fullness(b) < fullness(a));
    return order ? order : compare_u64(stack_spec(a)->thread, stack_spec(b)->thread);
}

static int compare_groups(const void *left, const void *right)
{
    return stack_compare_fullness(((const Group *)left)->deepest, ((const Group *)right)->deepest);
}

/* The loader's stack, which libctru leaves during start-up, is not the program's to size. */
static bool is_worth_listing(const Machine *machine, const Stack *stack, bool before_main)
{
    bool loaders = machine->target.system == SYSTEM_3DS && before_main;
    return stack_is_measured(stack) &&
           (stack_spec(stack)->kind != STACK_OTHER || (stack_peak(stack) && !loaders));
}

/* An stb_ds array, in the order to list them. */
static Group *group_stacks(const Machine *machine)
{
    Group *by_key = NULL;
    bool before_main = true;
    for (size_t i = 0; i < stacks_count(machine->stacks); i++) {
        const Stack *stack = stacks_at(machine->stacks, i);
        const StackSpec *spec = stack_spec(stack);
        before_main &= spec->kind != STACK_MAIN;
        if (!is_worth_listing(machine, stack, before_main))
            continue;
        Group fresh = {{spec->kind, spec->size, {0}}, stack, 0};
        memcpy(fresh.key.calls, spec->origin.calls, sizeof fresh.key.calls);
        if (hmgeti(by_key, fresh.key) < 0)
            hmputs(by_key, fresh);
        Group *group = hmgetp(by_key, fresh.key);
        group->count++;
        if (stack_peak(stack) > stack_peak(group->deepest))
            group->deepest = stack;
    }
    Group *groups = NULL;
    for (size_t i = 0; i < hmlenu(by_key); i++)
        arrput(groups, by_key[i]);
    hmfree(by_key);
    if (groups)
        qsort(groups, arrlenu(groups), sizeof *groups, compare_groups);
    return groups;
}

const Stack *main_stack(const Machine *machine)
{
    for (size_t i = 0; i < stacks_count(machine->stacks); i++) {
        if (stack_spec(stacks_at(machine->stacks, i))->kind == STACK_MAIN)
            return stacks_at(machine->stacks, i);
    }
    return NULL;
}

static uint64_t bytes_needed(const Stack *stack)
{
    return stack && !stack_passed_its_room(stack) ? stack_reach(stack) : 0;
}

void report_add_needs(Report *report, Machine *machine, uint64_t minimum_stack)
{
    StackNeeds *needs = report->needs = NEW(StackNeeds);
    needs->function = machine->options.function;
    needs->minimum_stack = minimum_stack ? minimum_stack : bytes_needed(main_stack(machine));
    Group *groups = group_stacks(machine);
    for (size_t i = 0; i < arrlenu(groups); i++) {
        const Stack *stack = groups[i].deepest;
        const StackSpec *spec = stack_spec(stack);
        if (i >= MAX_NEEDS) {
            needs->omitted += groups[i].count;
            continue;
        }
        StackNeed need = {
            .stack = {*spec, stack_peak(stack), stack_reach(stack), deepest_calls(machine, stack)},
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
