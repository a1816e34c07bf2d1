/* The priority queue behind the ready tasks and the timers. */
#include "hle/sched/heap.h"

bool heap_precedes(const HeapEntry *a, const HeapEntry *b)
{
    return a->key != b->key ? a->key < b->key : a->sequence < b->sequence;
}

static void store(Heap *heap, size_t index, HeapEntry entry)
{
    heap->entries[index] = entry;
    *entry.slot = index;
}

/* Finds the place for `entry`, starting from the vacant `index`. */
static void settle(Heap *heap, size_t index, HeapEntry entry)
{
    const HeapEntry *entries = heap->entries;
    for (; index > 1 && heap_precedes(&entry, &entries[index / 2]); index /= 2)
        store(heap, index, entries[index / 2]);
    for (size_t child; (child = 2 * index) <= heap->count; index = child) {
        if (child < heap->count && heap_precedes(&entries[child + 1], &entries[child]))
            child++;
        if (!heap_precedes(&entries[child], &entry))
            break;
        store(heap, index, entries[child]);
    }
    store(heap, index, entry);
}

void heap_put(Heap *heap, Arena *arena, void *member, size_t *slot, uint64_t key)
{
    if (!*slot) {
        *slot = ++heap->count;
        if (heap->count >= heap->capacity) {
            heap->capacity = 2 * heap->count + 2;
            heap->entries = arena_resize(arena, heap->entries, heap->capacity * sizeof(HeapEntry));
        }
    }
    settle(heap, *slot, (HeapEntry){key, heap->arrivals++, member, slot});
}

void heap_change_key(Heap *heap, size_t slot, uint64_t key)
{
    HeapEntry entry = heap->entries[slot];
    entry.key = key;
    settle(heap, slot, entry);
}

void heap_move_ahead(Heap *heap, size_t slot)
{
    HeapEntry entry = heap->entries[slot];
    entry.sequence = -++heap->arrivals;
    settle(heap, slot, entry);
}

void heap_remove(Heap *heap, size_t *slot)
{
    size_t index = *slot;
    if (!index)
        return;
    *slot = 0;
    if (index < heap->count--)
        settle(heap, index, heap->entries[heap->count + 1]);
}
