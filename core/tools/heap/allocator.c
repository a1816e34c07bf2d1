/*
 * Keeps the marks in step with the allocator. The program's own allocator does all the work: each
 * request is enlarged by a red zone, and `free` is given an older block than the program named. A
 * pointer is never shifted, so the red zone before a block is the one after its neighbour.
 */
#include "core/tools/heap/internal.h"

enum {
    SMALLEST_RED_ZONE = 32,
    LARGEST_RED_ZONE = 2048,
    /* A program that grows a large block by small steps would take quadratic time. */
    LARGEST_MOVED_BLOCK = 64 << 10,
    /* More than this is one large block, or the reserve of an allocator that we do not know. */
    LARGEST_MARKED_GROWTH = 1 << 20,
    NEWLIB_HEADER_SIZE = 4,
};

static void pass_block(Heap *heap, const AllocatorCall *call, GuestAddr block)
{
    /* newlib's functions take the thread's state first. */
    tool_change_argument(heap->tool, call->function->arguments[0] == 'p' ? 0 : 1, block);
}

/* `realloc` gets an older block to resize in place of this one, whose contents are copied later. */
static void quarantine_block(Heap *heap, GuestThread *thread, const AllocatorCall *call)
{
    const bool resizes = call->request.allocates;
    if (resizes &&
        (!allocations_can_enlarge(heap->allocations, call) || call->old.size > LARGEST_MOVED_BLOCK))
        return;
    const GuestAddr *slot = quarantine_next_slot(heap, &call->old);
    if (!slot)
        return;
    const GuestAddr evicted = quarantine_exchange(heap, slot, resizes ? 0 : call->old.address);
    pass_block(heap, call, evicted);
    if (resizes) {
        HeapThread *state = tool_thread_state(heap->tool, thread);
        state->awaiting_slot = slot;
        state->evicted = evicted;
    }
}

static bool is_from_malloc(AllocatorFamily family)
{
    return family != FAMILY_LINEAR && family != FAMILY_VRAM;
}

static bool is_same_heap(AllocatorFamily a, AllocatorFamily b)
{
    return a == b || (is_from_malloc(a) && is_from_malloc(b));
}

static void begin_free(Heap *heap, GuestThread *thread, const AllocatorCall *call)
{
    const HeapBlock *old = &call->old;
    const bool is_live = old->exists && !old->freed_at;
    const GuestAddr place = place_of_call(link_register(heap->machine, thread));
    if (!is_live)
        report_bad_free(heap, call->named_by->name, call->request.block, place);
    else if (old->family != call->named_by->family)
        report_mismatched_free(heap, call, place);
    if (is_live)
        shadow_set(&heap->shadow, old->address, old->size, true);

    /* A bad pointer is kept from the allocator, so that the run can go on. */
    if (!is_live || !is_same_heap(old->family, call->function->family))
        pass_block(heap, call, 0);
    else if (heap->machine->tool_changes != CHANGES_NEVER && old->family != FAMILY_VRAM)
        quarantine_block(heap, thread, call);
}

static void entering(Tool *tool, GuestThread *thread, AllocatorCall *call)
{
    Heap *heap = tool->data;
    heap_follow_call(heap, call);
    /* A program's own allocator may stay aligned only because of the sizes that it is asked for. */
    if (call->request.allocates)
        call->red_zone = (uint16_t)min_u64(align_up(call->request.size / 16 + 1, SMALLEST_RED_ZONE),
                                           LARGEST_RED_ZONE);
    if (call->request.frees && call->request.block)
        begin_free(heap, thread, call);
}

static void returned(Tool *tool, GuestThread *thread, const AllocatorCall *call, GuestAddr result)
{
    Heap *heap = tool->data;
    heap_follow_call(heap, NULL);
    /* Without a red zone, the program may use all that `malloc_usable_size` says. */
    if (call->request.measures && call->old.exists && !call->old.freed_at && !call->old.red_zone)
        shadow_set(&heap->shadow, call->old.address, thread->regs.r[0], false);
    if (!call->request.allocates || !call->request.frees)
        return;
    HeapThread *state = tool_thread_state(tool, thread);
    if (!state->awaiting_slot)
        return;
    if (result)
        tool_copy_memory(tool, result, call->old.address,
                         min_u64(call->old.size, call->request.size));
    quarantine_exchange(heap, state->awaiting_slot, result ? call->old.address : state->evicted);
    state->awaiting_slot = NULL;
}

/* A program's own allocator may cut blocks with no headers from an array among its variables. */
static bool may_follow_variable(const Heap *heap, GuestAddr block)
{
    if (heap->machine->target.platform->has_fixed_heap ||
        shadow_is_poisoned(&heap->shadow, block - 1))
        return false;
    const Region *region = mem_region_at(heap->machine->memory, block);
    return region && region->kind == REGION_IMAGE;
}

/* Marks as much beside a block as is surely no other block's, whatever the allocator. */
static void mark_block(Heap *heap, const HeapBlock *block)
{
    const Machine *machine = heap->machine;
    const GuestAddr end = block->address + block->size;
    uint64_t before = 0;
    uint64_t after = block->red_zone;
    if (block->family == FAMILY_POOL) {
        before = after;
    } else if (after) {
        /* picolibc's header is one word even on AArch64, where glibc and musl have two. */
        const uint64_t header = machine->target.platform->has_fixed_heap
                                    ? sizeof(uint64_t)
                                    : 2ULL * arch_word_size(machine->target.arch);
        before = is_from_malloc(block->family) && !may_follow_variable(heap, block->address)
                     ? header
                     : 0;
    } else if (block->address % 8 == 0) {
        before = machine->target.platform->has_fixed_heap && is_from_malloc(block->family)
                     ? NEWLIB_HEADER_SIZE
                     : 0;
        after = align_up(end, 8) - end;
    }
    shadow_set_block(&heap->shadow, block->address, block->size, before, after);
}

static void allocated(Tool *tool, GuestThread *thread, const HeapBlock *block, bool is_zeroed)
{
    (void)thread;
    (void)is_zeroed;
    Heap *heap = tool->data;
    if (block->family == FAMILY_POOL)
        bounds_expect_poison(heap->bounds);
    mark_block(heap, block);
}

static void resized(Tool *tool, GuestThread *thread, const HeapBlock *old, const HeapBlock *block)
{
    (void)old;
    allocated(tool, thread, block, false);
}

static void marked(Tool *tool, GuestThread *thread, GuestAddr address, uint64_t size,
                   MemoryMark mark)
{
    (void)thread;
    Heap *heap = tool->data;
    bounds_expect_poison(heap->bounds);
    shadow_set(&heap->shadow, address, size, mark == MARK_FORBIDDEN);
}

static void pool_misused(Tool *tool, GuestThread *thread, GuestAddr address)
{
    report_bad_free(tool->data, NULL, address, thread->regs.pc);
}

const AllocationEvents heap_allocation_events = {.entering = entering,
                                                 .returned = returned,
                                                 .allocated = allocated,
                                                 .resized = resized,
                                                 .marked = marked,
                                                 .pool_misused = pool_misused};

/* What the allocator gets from the system is marked until it becomes a block. */
void heap_memory_changed(Tool *tool, const MemoryChange *change)
{
    if (change->kind == CHANGE_WRITE || change->kind == CHANGE_DISCARD)
        return;
    Heap *heap = tool->data;
    const GuestThread *thread = machine_current_thread(heap->machine);
    GuestAddr start = change->region.start;
    const GuestAddr end = change->region.end;
    if (change->kind == CHANGE_REMAP && change->source == start)
        start += min_u64(change->source_size, end - start);
    else if (change->kind == CHANGE_REMAP)
        shadow_set(&heap->shadow, change->source, change->source_size, false);
    const AllocatorCall *call = thread ? allocations_open_call(heap->allocations, thread) : NULL;
    const bool grows_heap =
        call && call->request.allocates && change->kind != CHANGE_UNMAP &&
        end - start <= LARGEST_MARKED_GROWTH &&
        (change->kind == CHANGE_REMAP || change->region.permissions & ACCESS_WRITE);
    if (grows_heap || change->kind != CHANGE_PROTECT)
        shadow_set(&heap->shadow, start, end - start, grows_heap);
}
