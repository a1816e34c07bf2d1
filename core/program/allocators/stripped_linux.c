/*
 * The allocators of glibc and musl in a stripped static program. glibc's functions give themselves
 * away by the messages of their checks and assertions. musl has no messages, so its functions are
 * known by one constant and by how they call each other.
 */
#include "core/program/allocators/outline.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    /* glibc's `malloc_usable_size` is among the first few functions after `calloc`. */
    MOST_AFTER_CALLOC = 3,
    MOST_BYTES_AFTER_CALLOC = 3 << 10,
    GLIBC_LARGEST_GAP = 12 << 10,
    MUSL_ALLOCATOR_BYTES = 16 << 10, /* the linker keeps most of its functions together */
};

static bool calls(const Outline *caller, size_t index)
{
    return is_among(caller->callees, arrlenu(caller->callees), index);
}

static unsigned clues_of_callees(const Outline *all, const Outline *caller)
{
    unsigned clues = 0;
    for (size_t i = 0; i < arrlenu(caller->callees); i++)
        clues |= all[caller->callees[i]].clues;
    for (size_t i = 0; i < arrlenu(caller->jumped_to); i++)
        clues |= all[caller->jumped_to[i]].clues;
    return clues;
}

static bool is_leaf(const Outline *function)
{
    return !function->callees && !function->jumped_to && !function->calls_by_pointer;
}

static bool is_first_leaf_after_calloc(const Outline *all, const Outline *function)
{
    for (const Outline *before = function;
         is_leaf(function) && before > all && function - before < MOST_AFTER_CALLOC;) {
        before--;
        if (before->clues & BIT(CLUE_CALLOC))
            return function->start - before->start < MOST_BYTES_AFTER_CALLOC;
        if (is_leaf(before))
            return false;
    }
    return false;
}

static const char *glibc_symbol(const Outline *all, const Outline *function)
{
    static const char *const symbols[] = {
        [CLUE_MALLOC] = "malloc",     [CLUE_CALLOC] = "calloc",  [CLUE_REALLOC] = "realloc",
        [CLUE_MEMALIGN] = "memalign", [CLUE_FREES_CHUNK] = NULL, [CLUE_UNMAPS_CHUNK] = NULL};
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        if (function->clues & BIT(i))
            return symbols[i];
    }
    const unsigned both = BIT(CLUE_FREES_CHUNK) | BIT(CLUE_UNMAPS_CHUNK);
    if ((clues_of_callees(all, function) & both) == both)
        return "free";
    return is_first_leaf_after_calloc(all, function) ? "malloc_usable_size" : NULL;
}

/* `free` hands its hard cases to a recursive function, and both look up a block's records. */
static bool shares_callee_with_recursive_callee(const Outline *all, const Outline *function)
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

static bool is_near(const Outline *a, const Outline *b)
{
    return a->start - b->start + MUSL_ALLOCATOR_BYTES <= 2UL * MUSL_ALLOCATOR_BYTES;
}

/* `calloc` asks the function that follows `malloc` whether a new block is zero already. */
static bool is_musl_helper(const Outline *all, size_t index, size_t malloc_index)
{
    for (size_t i = 0; i < arrlenu(all); i++) {
        if (calls(&all[i], index) &&
            (calls(&all[i], i) || (index == malloc_index + 1 && calls(&all[i], malloc_index))))
            return true;
    }
    return false;
}

static const char *musl_symbol(const Outline *all, size_t index, size_t malloc_index)
{
    const Outline *function = &all[index];
    const Outline *allocator = &all[malloc_index];
    const bool reads_slot = function->clues & BIT(CLUE_READS_SLOT);
    if (function == allocator)
        return "malloc";
    if (calls(function, malloc_index)) {
        if (reads_slot)
            return function->clues & BIT(CLUE_MUSL_THRESHOLD) ? "realloc"
                   : is_near(function, allocator)             ? "aligned_alloc"
                                                              : NULL;
        return calls(function, malloc_index + 1) &&
                       all[malloc_index + 1].clues & BIT(CLUE_READS_SLOT)
                   ? "calloc"
                   : NULL;
    }
    if (!reads_slot || !is_near(function, allocator) || calls(function, index))
        return NULL;
    if (shares_callee_with_recursive_callee(all, function))
        return "free";
    return is_leaf(function) && index > malloc_index && !is_musl_helper(all, index, malloc_index)
               ? "malloc_usable_size"
               : NULL;
}

static size_t find_musl_malloc(const Outline *all)
{
    size_t index = 0;
    while (index < arrlenu(all) &&
           !((all[index].clues & ~BIT(CLUE_READS_SLOT)) == BIT(CLUE_MUSL_THRESHOLD) &&
             shares_callee_with_recursive_callee(all, &all[index])))
        index++;
    return index + 1 < arrlenu(all) ? index : arrlenu(all);
}

/* Any number may happen to equal a message's address, but glibc's functions lie side by side. */
static void drop_isolated(RecognisedFunction **found)
{
    for (size_t i = arrlenu(*found); i-- > 0;) {
        const RecognisedFunction *at = &(*found)[i];
        const bool follows = i > 0 && at->address - at[-1].address <= GLIBC_LARGEST_GAP;
        const bool leads =
            i + 1 < arrlenu(*found) && at[1].address - at->address <= GLIBC_LARGEST_GAP;
        if (!follows && !leads)
            arrdel(*found, i);
    }
}

static bool is_used(const Outline *all, size_t index)
{
    for (size_t i = 0; i < arrlenu(all); i++) {
        if (calls(&all[i], index) || is_among(all[i].jumped_to, arrlenu(all[i].jumped_to), index))
            return true;
    }
    return false;
}

RecognisedFunction *recognise_glibc_or_musl(Module *module)
{
    Outlines outlines = outlines_of(module);
    const Outline *all = outlines.all;
    RecognisedFunction *found = NULL;
    const size_t musl_malloc = find_musl_malloc(all);
    for (size_t i = 0; i < arrlenu(all); i++) {
        const char *symbol = musl_malloc < arrlenu(all) ? musl_symbol(all, i, musl_malloc)
                                                        : glibc_symbol(all, &all[i]);
        /* Little but its place tells `malloc_usable_size` from an unused helper or padding. */
        if (symbol && (strcmp(symbol, "malloc_usable_size") != 0 || is_used(all, i)))
            arrput(found, ((RecognisedFunction){all[i].start, symbol}));
    }
    if (musl_malloc == arrlenu(all))
        drop_isolated(&found);
    recognise_operators(&outlines, &found);
    outlines_free(&outlines);
    return found;
}
