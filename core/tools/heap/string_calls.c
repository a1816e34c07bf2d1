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
static inline bool overlaps(StringContract contract, const StringAccesses *accesses)
{
    const ByteRange from = accesses->read[1];
    const ByteRange to = accesses->written;
    if (contract == BYTES_MOVE || !from.size || !to.size)
        return false;
    if (from.start == to.start)
        return contract != BYTES_COPY;
    return to.start - from.start < from.size || from.start - to.start < to.size;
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

static bool is_within_variable(Heap *heap, const FunctionEntry *entry, ByteRange range)
{
    const StackPosition from = stack_position_at(heap, entry);
    return bounds_allow_range(heap->bounds, &from,
                              &(RangeAccess){"a call", .start = range.start, .size = range.size,
                                             .call = place_of_call(entry->return_address)});
}

static inline bool is_legal_for_variable(Heap *heap, const FunctionEntry *entry, ByteRange range)
{
    return !range.size || variables_are_ruled_out(heap->variables, entry->sp, range.start) ||
           is_within_variable(heap, entry, range);
}

static inline __attribute__((always_inline)) bool is_legal(Heap *heap, StringContract contract,
                                                           const FunctionEntry *entry,
                                                           const StringAccesses *accesses)
{
    if (!is_clear(heap, accesses->read[0]) || !is_clear(heap, accesses->read[1]) ||
        !is_clear(heap, accesses->written) || overlaps(contract, accesses))
        return false;
    return !variables_place(heap->variables, place_of_call(entry->return_address))->is_described ||
           (is_legal_for_variable(heap, entry, accesses->read[0]) &&
            is_legal_for_variable(heap, entry, accesses->read[1]) &&
            is_legal_for_variable(heap, entry, accesses->written));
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
    else if (is_clear(heap, accesses->read[1]) && overlaps(function->contract, accesses))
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
    for (size_t i = 0;
         i <= COUNT_OF(accesses->read) && variables_place(heap->variables, place)->is_described;
         i++) {
        const RangeAccess range = range_access(function, entry, accesses, i);
        bounds_check_range(heap->bounds, &from, &range);
    }
}

static void note_call(Heap *heap, const FunctionEntry *entry)
{
    heap->thread_state->string_call =
        (StringCall){entry->pc, entry->return_address, entry->arguments[0], entry->sp};
}

static void on_call(void *context, const void *function, const FunctionEntry *entry)
{
    Heap *heap = context;
    const StringAccesses accesses =
        string_accesses(function, entry->arguments, heap->machine->memory);
    if (!is_legal(heap, ((const StringFunction *)function)->contract, entry, &accesses))
        report_call(heap, function, entry, &accesses);
    note_call(heap, entry);
}

/* Each of the commonest contracts gets code of its own, which has only the tests that it needs. */
#define CALLBACK_FOR(name, contract)                                                               \
    static void name(void *context, const void *function, const FunctionEntry *entry)              \
    {                                                                                              \
        StringAccesses most;                                                                       \
        if (string_accesses_at_most(contract, entry->arguments, &most) &&                          \
            is_legal(context, contract, entry, &most))                                             \
            note_call(context, entry);                                                             \
        else                                                                                       \
            on_call(context, function, entry);                                                     \
    }

CALLBACK_FOR(on_compare, BYTES_COMPARE)
CALLBACK_FOR(on_copy, BYTES_COPY)
CALLBACK_FOR(on_move, BYTES_MOVE)
CALLBACK_FOR(on_fill, BYTES_FILL)

void string_calls_translating(Heap *heap, GuestAddr pc, Probes *probes)
{
    static EntryCallback *const callbacks[] = {[BYTES_COMPARE] = on_compare,
                                               [BYTES_COPY] = on_copy,
                                               [BYTES_MOVE] = on_move,
                                               [BYTES_FILL] = on_fill};
    const StringFunction *function =
        function_index_at(&heap->string_functions, heap->machine->symbols, pc);
    if (function)
        probes_on_entry(probes,
                        (EntryProbe){callbacks[function->contract] ?: on_call, heap, function});
}
