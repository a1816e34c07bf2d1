/* Groups stacks that were made alike, so that a thread pool is reported once. */
#include "core/explain/diagnose/stack_groups.h"

#include "core/base/containers.h"

#include <string.h>

typedef struct GroupKey {
    uint64_t kind, size;
    GuestAddr calls[COUNT_OF((StackOrigin){0}.calls)];
    /* Enough to get past the wrappers of std::thread to the function that the thread was given. */
    GuestAddr outer_calls[8];
} GroupKey;

static double fullness(const Stack *stack)
{
    const StackSpec *spec = stack_spec(stack);
    return spec->size ? (double)stack_high_water(stack) / (double)spec->size : 0;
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
    return stack_compare_fullness(((const StackGroup *)left)->deepest,
                                  ((const StackGroup *)right)->deepest);
}

StackGroup *group_stacks(const Stack **chosen, uint64_t (*depth)(const Stack *stack), bool by_code)
{
    struct {
        GroupKey key;
        size_t value;
    } *by_key = NULL;
    StackGroup *groups = NULL;
    for (size_t i = 0; i < arrlenu(chosen); i++) {
        const StackSpec *spec = stack_spec(chosen[i]);
        GroupKey key = {spec->kind, spec->size, {0}, {0}};
        memcpy(key.calls, spec->origin.calls, sizeof key.calls);
        CallChain chain = by_code ? stack_deepest(chosen[i]) : (CallChain){0};
        for (size_t j = 0; j < min_u64(chain.count, COUNT_OF(key.outer_calls)); j++)
            key.outer_calls[j] = chain.frames[chain.count - 1 - j].pc;
        free(chain.frames);
        if (!groups || hmgeti(by_key, key) < 0) {
            hmput(by_key, key, arrlenu(groups));
            arrput(groups, ((StackGroup){chosen[i], 0}));
        }
        StackGroup *group = &groups[hmget(by_key, key)];
        group->count++;
        if (depth(chosen[i]) > depth(group->deepest))
            group->deepest = chosen[i];
    }
    hmfree(by_key);
    arrfree(chosen);
    if (groups)
        qsort(groups, arrlenu(groups), sizeof *groups, compare_groups);
    return groups;
}
