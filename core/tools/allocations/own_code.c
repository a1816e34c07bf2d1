/* What the allocators' files say about code that no hook announces. */
#include "core/tools/allocations/internal.h"

#include "core/base/containers.h"
#include "core/program/code/forwarder.h"

#include <string.h>

enum {
    /* In glibc, `malloc_trim`, `mallinfo` and the like follow `calloc` within this many bytes. */
    AFTER_LAST_ENTRY = 3 << 10,
    BEFORE_FIRST_ENTRY = 768,
    DEEPEST_HELPER = 3,
};

/*
 * glibc has functions without names that work on the heap: one empties a thread's cache as the
 * thread ends, and others run around `fork`. All lie among `malloc`, `free` and `calloc`.
 */
bool is_own_code(Allocations *allocations, GuestAddr pc)
{
    Symbols *symbols = allocations->tool->machine->symbols;
    GuestAddr bias = 0;
    const FunctionRows *rows = function_index_of_file(&allocations->functions, symbols, pc, &bias);
    AddressRange span = {UINT64_MAX, 0};
    bool is_glibc = false;
    for (size_t i = 0; i < hmlenu(rows); i++) {
        const AllocatorFunction *function = rows[i].value;
        is_glibc |= strcmp(function->symbol, "memalign") == 0;
        if (strcmp(function->symbol, "malloc") == 0)
            span.start = rows[i].key - BEFORE_FIRST_ENTRY;
        if (strcmp(function->symbol, "calloc") == 0)
            span.end = rows[i].key + AFTER_LAST_ENTRY;
    }
    Symbol symbol;
    return is_glibc && pc - bias >= span.start && pc - bias < span.end &&
           !symbols_at(symbols, pc, &symbol);
}

bool allocations_in_own_code(Allocations *allocations, const GuestThread *thread)
{
    const Stack *stack = machine_thread_stack(allocations->tool->machine, thread);
    bool found = is_own_code(allocations, thread->regs.pc);
    OpenCall call;
    for (size_t i = 0;
         !found && i < DEEPEST_HELPER && stack_open_call(stack, thread->regs.sp, i, &call); i++)
        found = is_own_code(allocations, call.return_address - 2);
    return found;
}

static bool is_forwarder(Machine *machine, const Symbol *symbol)
{
    uint8_t code[LARGEST_FORWARDER];
    const InstructionSet isa = machine->target.arch == ARCH_AARCH64 ? ISA_A64
                               : symbol->is_thumb                   ? ISA_THUMB
                                                                    : ISA_ARM;
    return symbol->size <= sizeof code &&
           mem_peek(machine->memory, symbol->address, code, symbol->size) &&
           forwarder_at(isa, symbol->address, (Bytes){code, symbol->size}).target;
}

/* Without source lines, the C++ library's own `operator delete` only passes the call on. */
static bool is_replaced(Machine *machine, const AllocatorEntry *entry)
{
    const unsigned largest_jump = 12;
    Symbols *symbols = machine->symbols;
    BacktraceFrame frame = {0};
    Symbol symbol = {0};
    symbols_locate(symbols, entry->address, &frame.place, 1);
    if (frame.place.line)
        return !frame_is_in_toolchain(&frame);
    return strcmp(entry->function->symbol, "_ZdlPv") == 0 &&
           symbols_at(symbols, entry->address, &symbol) && symbol.size > largest_jump &&
           !is_forwarder(machine, &symbol);
}

/* A compiler may inline the program's own `operator new`, so that only its `malloc` is seen. */
static bool has_own_operators(Allocations *allocations)
{
    Machine *machine = allocations->tool->machine;
    AllocatorEntry *entries =
        allocators_find(machine->symbols, machine->memory, machine->target.arch);
    bool found = false;
    for (size_t i = 0; i < arrlenu(entries) && !found; i++)
        found = allocator_is_operator(entries[i].function) && is_replaced(machine, &entries[i]);
    arrfree(entries);
    return found;
}

bool allocations_tell_apart(Allocations *allocations, AllocatorFamily a, AllocatorFamily b)
{
    if (a > FAMILY_NEW_ARRAY || b > FAMILY_NEW_ARRAY)
        return a != b;
    if (!allocations->knows_operators) {
        allocations->knows_operators = true;
        allocations->has_own_operators = has_own_operators(allocations);
    }
    return a != b && !allocations->has_own_operators;
}
