/* Which stacks a report tells of, and in what order. */
#pragma once

#include "core/machine/stack/stack.h"

/* Stacks of one kind and size that one place created. */
typedef struct StackGroup {
    const Stack *deepest;
    size_t count;
} StackGroup;

/*
 * An stb_ds array, in the order to list them. `chosen` is an stb_ds array too, which this frees.
 * `depth` is stack_peak or stack_high_water. With `by_code`, stacks that went deepest in different
 * code are kept apart, as those of one pool of threads may.
 */
StackGroup *group_stacks(const Stack **chosen, uint64_t (*depth)(const Stack *stack), bool by_code);

/* For qsort: the main stack, then the fullest first. */
int stack_compare_fullness(const Stack *a, const Stack *b);
