/* A binary min-heap in an arena, whose members know their place in it. */
#pragma once

#include "core/base/arena.h"

typedef struct HeapEntry {
    uint64_t key;
    int64_t sequence; /* equal keys come out in the order that they went in */
    void *member;
    size_t *slot; /* in the member: its index, or 0 when it is not in the heap */
} HeapEntry;

typedef struct Heap {
    HeapEntry *entries; /* from index 1 */
    size_t count, capacity;
    int64_t arrivals;
} Heap;

/* Adds the member, or moves it: in both cases behind all others with that key. */
void heap_put(Heap *heap, Arena *arena, void *member, size_t *slot, uint64_t key);
/* Among those with the new key, the member comes out by the time of its arrival. */
void heap_change_key(Heap *heap, size_t slot, uint64_t key);
/* Moves a member of the heap ahead of all others with its key. */
void heap_move_ahead(Heap *heap, size_t slot);
/* Does nothing if the member is not in the heap. */
void heap_remove(Heap *heap, size_t *slot);

bool heap_precedes(const HeapEntry *a, const HeapEntry *b);

static inline void *heap_first(const Heap *heap)
{
    return heap->count ? heap->entries[1].member : NULL;
}
