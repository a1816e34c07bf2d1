/*
 * Keeps freed blocks from the allocator for a while, so that a stale pointer finds marked memory
 * and not a new block. One call of `free` can release only one block, so each size class has a ring
 * of its own, and a block takes the place of the oldest of its class.
 */
#include "core/tools/heap/internal.h"

#include "core/memory/direct.h"

enum {
    SIZE_CLASSES = 26, /* by powers of two */
    MOST_SLOTS = 1 << 15,
    BYTES_PER_CLASS = 2 << 20,
    /* Where the heap has a fixed size, keeping much would make allocations fail. */
    FIXED_HEAP_BYTES_PER_CLASS = 64 << 10,
    FIXED_HEAP_SIZE_CLASSES = 19,
};

typedef struct Quarantine {
    uint64_t turns[2][SIZE_CLASSES]; /* the first index says whether it is for linear memory */
    GuestAddr slots[2][SIZE_CLASSES][MOST_SLOTS];
} Quarantine;

void quarantine_create(Heap *heap)
{
    sparse_create(&heap->quarantine, sizeof(Quarantine), "--check heap");
}

static uint64_t *for_writing(Heap *heap, const uint64_t *word)
{
    return sparse_for_writing(&heap->quarantine,
                              (uint64_t)((const uint8_t *)word - heap->quarantine.bytes),
                              sizeof *word);
}

/* A block has left the host's caches by the time it is released, and is then soon used again. */
static void prefetch(const Heap *heap, GuestAddr next, GuestAddr after_next)
{
    allocations_prefetch(heap->allocations, after_next, false);
    allocations_prefetch(heap->allocations, next, true);
    __builtin_prefetch(heap->shadow.bits.bytes + next % (1ULL << SHADOW_ADDRESS_BITS) / 8);
    uintptr_t offset;
    if (mem_direct_offset(heap->machine->memory, next, &offset))
        __builtin_prefetch((const void *)(offset + next - sizeof next));
}

const GuestAddr *quarantine_next_slot(Heap *heap, const HeapBlock *block)
{
    const Quarantine *quarantine = (const Quarantine *)heap->quarantine.bytes;
    const bool is_fixed = heap->machine->target.platform->has_fixed_heap;
    const unsigned size_class = 63 - (unsigned)__builtin_clzll((block->size + block->red_zone) | 1);
    if (size_class >= (is_fixed ? FIXED_HEAP_SIZE_CLASSES : SIZE_CLASSES))
        return NULL;
    const uint64_t bytes = is_fixed ? FIXED_HEAP_BYTES_PER_CLASS : BYTES_PER_CLASS;
    const uint64_t slots = min_u64(max_u64(bytes >> size_class, 1), MOST_SLOTS);
    const bool is_linear = block->family == FAMILY_LINEAR;
    const uint64_t turn = (*for_writing(heap, &quarantine->turns[is_linear][size_class]))++;
    const GuestAddr *ring = quarantine->slots[is_linear][size_class];
    prefetch(heap, ring[(turn + 1) & (slots - 1)], ring[(turn + 2) & (slots - 1)]);
    return &ring[turn & (slots - 1)];
}

GuestAddr quarantine_exchange(Heap *heap, const GuestAddr *slot, GuestAddr block)
{
    const GuestAddr older = *slot;
    *for_writing(heap, slot) = block;
    return older;
}
