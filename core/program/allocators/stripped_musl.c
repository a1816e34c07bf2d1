/*
 * musl's allocator in a stripped static program. It has no messages, so its functions are known by
 * one constant and by how they call each other.
 */
#include "core/program/allocators/summary.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    MUSL_ALLOCATOR_BYTES = 16 << 10, /* the linker keeps most of its functions together */
};

static bool calls(const FunctionSummary *caller, size_t index)
{
    return is_among(caller->callees, arrlenu(caller->callees), index);
}

/* `free` hands its hard cases to a recursive function, and both look up a block's records. */
static bool shares_callee_with_recursive_callee(const FunctionSummary *all,
                                                const FunctionSummary *function)
{
    for (size_t i = 0; i < arrlenu(function->callees); i++) {
        const size_t index = function->callees[i];
        if (&all[index] == function || !calls(&all[index], index))
            continue;
        for (size_t j = 0; j < arrlenu(function->callees); j++) {
            if (function->callees[j] != index && calls(&all[index], function->callees[j]))
                return true;
        }
    }
    return false;
}

static bool is_near(const FunctionSummary *a, const FunctionSummary *b)
{
    return a->start - b->start + MUSL_ALLOCATOR_BYTES <= 2UL * MUSL_ALLOCATOR_BYTES;
}

/* `calloc` asks the function that follows `malloc` whether a new block is zero already. */
static bool is_musl_helper(const FunctionSummary *all, size_t index, size_t malloc_index)
{
    for (size_t i = 0; i < arrlenu(all); i++) {
        if (calls(&all[i], index) &&
            (calls(&all[i], i) || (index == malloc_index + 1 && calls(&all[i], malloc_index))))
            return true;
    }
    return false;
}

static const char *musl_symbol(const FunctionSummary *all, size_t index, size_t malloc_index)
{
    const FunctionSummary *function = &all[index];
    const FunctionSummary *allocator = &all[malloc_index];
    const bool reads_slot = function->signatures & BIT(SIGNATURE_READS_SLOT);
    if (function == allocator)
        return "malloc";
    if (calls(function, malloc_index)) {
        if (reads_slot && function->signatures & BIT(SIGNATURE_MUSL_THRESHOLD))
            return "realloc";
        if (reads_slot)
            return function->signatures & BIT(SIGNATURE_WRITES_SLOT) && is_near(function, allocator)
                       ? "aligned_alloc"
                       : NULL;
        return calls(function, malloc_index + 1) &&
                       all[malloc_index + 1].signatures & BIT(SIGNATURE_READS_SLOT)
                   ? "calloc"
                   : NULL;
    }
    if (!reads_slot || !is_near(function, allocator) || calls(function, index))
        return NULL;
    if (shares_callee_with_recursive_callee(all, function))
        return "free";
    return function_is_leaf(function) && index > malloc_index &&
                   !is_musl_helper(all, index, malloc_index)
               ? "malloc_usable_size"
               : NULL;
}

static size_t find_musl_malloc(const FunctionSummary *all)
{
    size_t index = 0;
    while (index < arrlenu(all) && !(all[index].signatures & BIT(SIGNATURE_MUSL_THRESHOLD) &&
                                     shares_callee_with_recursive_callee(all, &all[index])))
        index++;
    return index + 1 < arrlenu(all) ? index : arrlenu(all);
}

RecognisedFunction *recognise_musl(const FunctionSummary *all)
{
    RecognisedFunction *found = NULL;
    const size_t malloc_index = find_musl_malloc(all);
    for (size_t i = 0; malloc_index < arrlenu(all) && i < arrlenu(all); i++) {
        const char *symbol = musl_symbol(all, i, malloc_index);
        /* Little but its place tells `malloc_usable_size` from an unused helper or padding. */
        if (symbol && (strcmp(symbol, "malloc_usable_size") != 0 || all[i].last_caller))
            arrput(found, ((RecognisedFunction){all[i].start, symbol}));
    }
    return found;
}
