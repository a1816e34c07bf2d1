/*
 * Notices a Rust program whose global allocator is not the C library's, such as jemalloc. The C
 * library is there all the same, so the checks would otherwise pass without having seen a block.
 */
#include "core/tools/allocations/internal.h"

#include "core/program/allocators/replacements.h"

enum {
    /* An allocator that wraps `malloc` may put a header, or padding, before its block. */
    LARGEST_HEADER = 4096
};

/* The first block settles it, after which the function needs no hook. */
void rust_call_returned(Allocations *allocations, const FunctionCall *call, GuestAddr result)
{
    if (!result || allocations->rust_allocator != RUST_UNKNOWN)
        return;
    const HeapBlock *block = allocations_block_near(allocations, result);
    const bool is_followed = block && !block->freed_at && result - block->address < block->size &&
                             block->size - call->arguments[0] <= LARGEST_HEADER;
    allocations->rust_allocator = is_followed ? RUST_FOLLOWED : RUST_OWN;
    machine_retranslate(allocations->tool->machine, call->function);
}

/* Stripping and inlining both remove `__rust_alloc`, but the usual allocators have messages. */
static bool has_known_allocator(Symbols *symbols)
{
    GuestAddr address;
    GuestAddr bias;
    Module *program = symbols_module_address(symbols, 0, &address)
                          ? symbols_module_at(symbols, address, &bias)
                          : NULL;
    return program && module_has_text(program, "RUST_BACKTRACE") &&
           replacement_allocator_in(program);
}

bool rust_has_own_allocator(const Allocations *allocations)
{
    return allocations->rust_allocator == RUST_UNKNOWN
               ? has_known_allocator(allocations->tool->machine->symbols)
               : allocations->rust_allocator == RUST_OWN;
}
