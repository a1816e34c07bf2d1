/*
 * Judges each call of a string function by its contract. Some programs do little else than call
 * them, so a legal call is settled from its arguments, without saving the thread's registers.
 */
#include "core/tools/heap/internal.h"

bool is_string_function(Heap *heap, GuestAddr pc)
{
    Symbol symbol;
    return symbols_at(heap->machine->symbols, pc, &symbol) &&
           function_index_at(&heap->string_functions, heap->machine->symbols, symbol.address);
}

/* Compilers call `memcpy` to assign a structure to itself. */
static inline bool overlaps(const StringFunction *function, const StringAccesses *accesses)
{
    const ByteRange from = accesses->read[1];
    const ByteRange to = accesses->written;
    if (function->contract == BYTES_MOVE || !from.size || !to.size)
        return false;
    if (from.start == to.start)
        return function->contract != BYTES_COPY;
    return to.start - from.start < from.size || from.start - to.start < to.size;
}

static inline bool is_legal_for_blocks(const Heap *heap, const StringFunction *function,
                                       const StringAccesses *accesses)
{
    return is_clear(heap, accesses->read[0]) && is_clear(heap, accesses->read[1]) &&
           is_clear(heap, accesses->written) && !overlaps(function, accesses);
}

/* The write comes first, since it is the worse of two mistakes in one call. */
static inline RangeAccess range_access(const StringFunction *function, const FunctionEntry *entry,
                                       const StringAccesses *accesses, size_t index)
{
    const ByteRange *range = index ? &accesses->read[index - 1] : &accesses->written;
    return (RangeAccess){function->name, index ? ACCESS_READ : ACCESS_WRITE, range->start,
                         range->size, place_of_call(entry->return_address)};
}

static StackPosition stack_position_at(const Heap *heap, const FunctionEntry *entry)
{
    return (StackPosition){machine_thread_stack(heap->machine, heap->thread), entry->pc, entry->sp};
}

static bool is_legal_for_variables(Heap *heap, const StringFunction *function,
                                   const FunctionEntry *entry, const StringAccesses *accesses)
{
    const StackPosition from = stack_position_at(heap, entry);
    for (size_t i = 0; i <= COUNT_OF(accesses->read); i++) {
        const RangeAccess range = range_access(function, entry, accesses, i);
        if (range.size && !bounds_allow_range(heap->bounds, &from, &range))
            return false;
    }
    return true;
}

static inline bool is_legal(Heap *heap, const StringFunction *function, const FunctionEntry *entry,
                            const StringAccesses *accesses)
{
    return is_legal_for_blocks(heap, function, accesses) &&
           (!bounds_apply_to(heap->bounds, place_of_call(entry->return_address)) ||
            is_legal_for_variables(heap, function, entry, accesses));
}

static void report_for_blocks(Heap *heap, const StringFunction *function, GuestAddr place,
                              const StringAccesses *accesses)
{
    for (size_t i = 0; i < COUNT_OF(accesses->read); i++) {
        if (!is_clear(heap, accesses->read[i]))
            report_bad_access(heap,
                              &(BadAccess){ACCESS_READ, accesses->read[i], function->name, place});
    }
    if (!is_clear(heap, accesses->written))
        report_bad_access(heap,
                          &(BadAccess){ACCESS_WRITE, accesses->written, function->name, place});
    else if (is_clear(heap, accesses->read[1]) && overlaps(function, accesses))
        report_overlap(heap, function->name, accesses, place);
}

static __attribute__((noinline)) void report_call(Heap *heap, const StringFunction *function,
                                                  const FunctionEntry *entry,
                                                  const StringAccesses *accesses)
{
    HeapThread *state = heap->thread_state;
    const StringCall *last = &state->string_call;
    const GuestAddr place = place_of_call(entry->return_address);
    /* One string function may call another, or jump to it, as `memmove` does to `memcpy`. */
    const bool goes_on = last->function != entry->pc && last->sp == entry->sp &&
                         last->return_address == entry->return_address &&
                         last->first_argument == entry->arguments[0];
    if (goes_on || allocations_open_call(heap->allocations, heap->thread) ||
        is_string_function(heap, place))
        return;
    /* A retry of the function's first instruction brings the call here again. */
    machine_current_thread(heap->machine);
    if (state->reported_after == heap->machine->instructions)
        return;
    state->reported_after = heap->machine->instructions;

    report_for_blocks(heap, function, place, accesses);
    const StackPosition from = stack_position_at(heap, entry);
    for (size_t i = 0; i <= COUNT_OF(accesses->read) && bounds_apply_to(heap->bounds, place); i++) {
        const RangeAccess range = range_access(function, entry, accesses, i);
        bounds_check_range(heap->bounds, &from, &range);
    }
}

static void on_call(void *context, const void *function, const FunctionEntry *entry)
{
    Heap *heap = context;
    StringAccesses most;
    if (!string_accesses_at_most(function, entry->arguments, &most) ||
        !is_legal(heap, function, entry, &most)) {
        const StringAccesses accesses =
            string_accesses(function, entry->arguments, heap->machine->memory);
        if (!is_legal(heap, function, entry, &accesses))
            report_call(heap, function, entry, &accesses);
    }
    heap->thread_state->string_call =
        (StringCall){entry->pc, entry->return_address, entry->arguments[0], entry->sp};
}

void string_calls_translating(Heap *heap, GuestAddr pc, Probes *probes)
{
    const StringFunction *function =
        function_index_at(&heap->string_functions, heap->machine->symbols, pc);
    if (function)
        probes_on_entry(probes, (EntryProbe){on_call, heap, function});
}
