/*
 * libstdc++'s `operator new` and `operator delete` in a stripped static program. All but the first
 * only pass the call on, like a program's own wrappers, so they are known by their neighbours. A
 * pair is named only if both halves are certain, since half of one would make every `delete` a
 * mismatch.
 */
#include "core/program/allocators/summary.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    LARGEST_NEW = 224,
    STUB_ALIGNMENT = 16,
    /* The library's own classes, such as those of type_info, are deleted with their size. */
    FEWEST_SIZED_DELETES = 3,
    NEW_TO_NEW_ARRAY = 320,
};

static GuestAddr address_of(const RecognisedFunction *found, const char *symbol)
{
    for (size_t i = 0; i < arrlenu(found); i++) {
        if (strcmp(found[i].symbol, symbol) == 0)
            return found[i].address;
    }
    return 0;
}

static bool calls(const FunctionSummary *all, const FunctionSummary *function, GuestAddr callee)
{
    for (size_t i = 0; i < arrlenu(function->callees); i++) {
        if (all[function->callees[i]].start == callee)
            return true;
    }
    return false;
}

static bool calls_through_another(const FunctionSummary *all, const FunctionSummary *function,
                                  GuestAddr callee)
{
    for (size_t i = 0; i < arrlenu(function->callees); i++) {
        const FunctionSummary *other = &all[function->callees[i]];
        if (other->callees && all[other->callees[0]].start == callee)
            return true;
    }
    return false;
}

/*
 * It calls `malloc`, gets the new-handler and calls that, or else allocates an exception. A large
 * program may have functions of that shape too, but further from the library's `operator delete`.
 */
static GuestAddr find_new(const FunctionSummary *all, GuestAddr malloc_address, GuestAddr delete)
{
    GuestAddr found = 0;
    for (const FunctionSummary *function = all; function < all + arrlenu(all); function++) {
        if (function->size > LARGEST_NEW || arrlenu(function->callees) < 4 ||
            !function->calls_by_pointer || !calls(all, function, malloc_address) ||
            !calls_through_another(all, function, malloc_address))
            continue;
        if (!found || llabs((int64_t)(function->start - delete)) < llabs((int64_t)(found - delete)))
            found = function->start;
    }
    return found;
}

static const Stub *find_sized_delete(CodeSummary *summaries, GuestAddr free_address)
{
    const Stub *found = NULL;
    for (size_t i = 0; i < hmlenu(summaries->stubs); i++) {
        const Stub *stub = &summaries->stubs[i];
        const Stub *next = hmgetp_null(summaries->stubs, stub->target);
        if (next && next->target == free_address && stub->sized_uses >= FEWEST_SIZED_DELETES &&
            (!found || stub->sized_uses > found->sized_uses))
            found = stub;
    }
    return found;
}

/* The linker keeps the order of the library's files, in which each array form follows its own. */
static GuestAddr stub_after(const CodeSummary *summaries, GuestAddr before, uint64_t within,
                            GuestAddr target)
{
    for (size_t i = 0; i < hmlenu(summaries->stubs); i++) {
        const Stub *stub = &summaries->stubs[i];
        if (stub->target == target && stub->key > before && stub->key - before <= within &&
            stub->sized_uses < max_u64(stub->uses, 1))
            return stub->key;
    }
    return 0;
}

void recognise_operators(CodeSummary *summaries, RecognisedFunction **found)
{
    const Stub *sized = find_sized_delete(summaries, address_of(*found, "free"));
    const GuestAddr new =
        sized ? find_new(summaries->all, address_of(*found, "malloc"), sized->target) : 0;
    if (!new)
        return;
    const GuestAddr delete = sized->target;
    arrput(*found, ((RecognisedFunction){new, "_Znwm"}));
    arrput(*found, ((RecognisedFunction){delete, "_ZdlPv"}));
    const GuestAddr new_array = stub_after(summaries, new, NEW_TO_NEW_ARRAY, new);
    const uint64_t spacing = align_up(sized->size, STUB_ALIGNMENT);
    const GuestAddr delete_array = stub_after(summaries, sized->key, spacing, delete)
                                       ?: stub_after(summaries, delete, spacing, delete);
    if (new_array && delete_array) {
        arrput(*found, ((RecognisedFunction){new_array, "_Znam"}));
        arrput(*found, ((RecognisedFunction){delete_array, "_ZdaPv"}));
    }
}
