/* The tool itself: its parts, its snapshots, and the check that it had an allocator to follow. */
#include "core/tools/heap/heap.h"

#include "core/base/containers.h"
#include "core/tools/heap/internal.h"

typedef struct SavedHeap {
    SparseSnapshot *shadow, *quarantine;
} SavedHeap;

static void start(Tool *tool)
{
    Heap *heap = tool->data;
    heap->tool = tool;
    heap->machine = tool->machine;
    heap->string_functions.search = string_functions_search;
    shadow_create(&heap->shadow,
                  tool->machine->target.arch == ARCH_ARM ? ADDRESS_BITS_ARM : SHADOW_ADDRESS_BITS);
    quarantine_create(heap);
    heap->bounds = bounds_create(tool->machine);
    heap->variables = bounds_variables(heap->bounds);
    heap->allocations = allocations_listen(tool, &heap_allocation_events);
}

static void stop(Tool *tool)
{
    Heap *heap = tool->data;
    heap_follow_call(heap, NULL);
    sparse_destroy(&heap->shadow.bits);
    sparse_destroy(&heap->quarantine);
    function_index_free(&heap->string_functions);
    hmfree(heap->code);
    bounds_destroy(heap->bounds);
}

static void before_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    (void)budget;
    Heap *heap = tool->data;
    heap->thread = thread;
    heap->thread_state = tool_thread_state(tool, thread);
    heap_follow_call(heap, allocations_open_call(heap->allocations, thread));
}

/* Other code may come to lie where a library was. */
static void symbols_changed(Tool *tool, const SymbolsChange *change)
{
    Heap *heap = tool->data;
    bounds_forget(heap->bounds, (AddressRange){change->start, change->end});
    for (size_t i = hmlenu(heap->code); i-- > 0;) {
        if (heap->code[i].key >= change->start && heap->code[i].key < change->end)
            (void)hmdel(heap->code, heap->code[i].key);
    }
}

/* A coroutine's stack that is a block reaches down to the nearest mark. */
static bool find_stack(Tool *tool, GuestAddr sp, AddressRange *extent)
{
    const uint64_t largest = 16 << 20;
    const Heap *heap = tool->data;
    if (sp > heap->shadow.end || shadow_is_poisoned(&heap->shadow, sp - 1))
        return false;
    const GuestAddr lowest = sp - min_u64(sp, largest);
    const HeapBlock *block =
        allocations_block_at(heap->allocations, shadow_clear_from(&heap->shadow, lowest, sp));
    if (!block || block->freed_at || sp - block->address > block->size)
        return false;
    *extent = (AddressRange){block->address, block->address + block->size};
    return true;
}

static void *save(Tool *tool)
{
    Heap *heap = tool->data;
    SavedHeap *saved = NEW(SavedHeap);
    *saved = (SavedHeap){sparse_save(&heap->shadow.bits), sparse_save(&heap->quarantine)};
    return saved;
}

static size_t pages_to_save(Tool *tool)
{
    const Heap *heap = tool->data;
    return sparse_pages_to_save(&heap->shadow.bits) + sparse_pages_to_save(&heap->quarantine);
}

static void restore(Tool *tool, const void *saved)
{
    Heap *heap = tool->data;
    sparse_restore(&heap->shadow.bits, ((const SavedHeap *)saved)->shadow);
    sparse_restore(&heap->quarantine, ((const SavedHeap *)saved)->quarantine);
}

static void drop_saved(void *saved)
{
    sparse_drop_snapshot(((SavedHeap *)saved)->shadow);
    sparse_drop_snapshot(((SavedHeap *)saved)->quarantine);
    free(saved);
}

static void finished(Tool *tool)
{
    allocations_require(((Heap *)tool->data)->allocations, "--check heap");
}

const ToolType heap_tool = {
    "heap",
    sizeof(Heap),
    .thread_state_size = sizeof(HeapThread),
    .events = {.start = start,
               .stop = stop,
               .translating = heap_translating,
               .before_run = before_run,
               .before_call_in_run = tool_allow_call_in_run,
               .syscall_accessing_memory = heap_system_access,
               .memory_changed = heap_memory_changed,
               .symbols_changed = symbols_changed,
               .find_stack = find_stack,
               .save = save,
               .pages_to_save = pages_to_save,
               .restore = restore,
               .drop_saved = drop_saved,
               .finished = finished},
};
