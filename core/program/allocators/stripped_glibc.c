/*
 * glibc's allocator in a stripped static program. The messages of its checks give away `realloc`
 * and the core of `memalign`. What is inlined where differs in every release, so the other
 * functions are known by what has stayed the same from 2.28 to 2.43: they lie in the order of the
 * source, and the rest of the library calls them.
 */
#include "core/program/allocators/summary.h"

#include "core/base/containers.h"

enum {
    /* The allocator is one object file. These bound it on either side of `realloc`. */
    MOST_BYTES_BEFORE = 32 << 10,
    MOST_BYTES_AFTER = 8 << 10,
    /* `malloc_usable_size` is among the first few functions after `calloc`. */
    MOST_AFTER_CALLOC = 3,
};

typedef struct Allocator {
    const FunctionSummary *all;
    const FunctionSummary *first, *end; /* of its functions, roughly */
    const FunctionSummary *malloc, *memalign, *free, *realloc, *calloc;
} Allocator;

static bool is_public(const Allocator *allocator, const FunctionSummary *function)
{
    return function->last_caller && (function->first_caller < allocator->first->start ||
                                     function->last_caller > allocator->end[-1].start);
}

static bool uses(const Allocator *allocator, const FunctionSummary *caller,
                 const FunctionSummary *callee)
{
    return function_uses(caller, (size_t)(callee - allocator->all));
}

/* `realloc` hands a size of 0 to `free` and a null pointer to `malloc`, and both precede it. */
static const FunctionSummary *public_callee_before(const Allocator *allocator,
                                                   const FunctionSummary *limit)
{
    while (limit && limit-- > allocator->first) {
        if (uses(allocator, allocator->realloc, limit) && is_public(allocator, limit))
            return limit;
    }
    return NULL;
}

/* Only wrappers lie between `realloc` and `calloc`, and each of them calls something public. */
static const FunctionSummary *find_calloc(const Allocator *allocator)
{
    for (const FunctionSummary *at = allocator->realloc + 1; at < allocator->end; at++) {
        if (is_public(allocator, at) && !function_is_leaf(at) &&
            !uses(allocator, at, allocator->memalign) && !uses(allocator, at, allocator->free))
            return at;
    }
    return NULL;
}

/* Any number may happen to equal a message's address, so this `realloc` may be none. */
static bool find_around_realloc(Allocator *allocator, const FunctionSummary *realloc)
{
    const FunctionSummary *all = allocator->all;
    *allocator = (Allocator){all, .first = realloc, .end = realloc, .realloc = realloc};
    for (const FunctionSummary *at = realloc;
         at-- > all && realloc->start - at->start < MOST_BYTES_BEFORE;) {
        if (at->signatures & BIT(SIGNATURE_FREES_CHUNK))
            allocator->first = at;
        if (at->signatures & BIT(SIGNATURE_MEMALIGN) && !allocator->memalign)
            allocator->memalign = at;
    }
    while (allocator->end < all + arrlenu(all) &&
           allocator->end->start - realloc->start < MOST_BYTES_AFTER)
        allocator->end++;
    allocator->free = public_callee_before(allocator, realloc);
    allocator->malloc = public_callee_before(allocator, allocator->free);
    if (!allocator->malloc || !allocator->memalign)
        return false;
    allocator->calloc = find_calloc(allocator);
    return allocator->calloc && uses(allocator, allocator->memalign, allocator->malloc);
}

/* Up to 2.33, `malloc_usable_size` can complain, through the function that `realloc` uses. */
static bool only_reads(const Allocator *allocator, const FunctionSummary *function)
{
    for (size_t i = 0; i < arrlenu(function->callees); i++) {
        if (function->callees[i] != function->callees[0] ||
            !function_uses(allocator->realloc, function->callees[i]))
            return false;
    }
    return !function->jumped_to && !function->calls_by_pointer;
}

static bool is_usable_size(const Allocator *allocator, const FunctionSummary *function)
{
    const FunctionSummary *at = allocator->calloc + 1;
    while (at < function && !only_reads(allocator, at))
        at++;
    return at == function && at - allocator->calloc <= MOST_AFTER_CALLOC &&
           only_reads(allocator, at) && is_public(allocator, at);
}

static const char *symbol_of(const Allocator *allocator, const FunctionSummary *function)
{
    const struct {
        const FunctionSummary *function;
        const char *symbol;
    } known[] = {{allocator->malloc, "malloc"},
                 {allocator->memalign, "memalign"},
                 {allocator->free, "free"},
                 {allocator->realloc, "realloc"},
                 {allocator->calloc, "calloc"}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i].function == function)
            return known[i].symbol;
    }
    return is_usable_size(allocator, function) ? "malloc_usable_size" : NULL;
}

RecognisedFunction *recognise_glibc(const FunctionSummary *all)
{
    Allocator allocator = {.all = all};
    RecognisedFunction *found = NULL;
    for (const FunctionSummary *realloc = all; realloc < all + arrlenu(all) && !found; realloc++) {
        if (!(realloc->signatures & BIT(SIGNATURE_REALLOC)) ||
            !find_around_realloc(&allocator, realloc))
            continue;
        for (const FunctionSummary *at = allocator.first; at < allocator.end; at++) {
            const char *symbol = symbol_of(&allocator, at);
            if (symbol)
                arrput(found, ((RecognisedFunction){at->start, symbol}));
        }
    }
    return found;
}
