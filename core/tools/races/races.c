/* Connects the race detector to the machine: its probes, threads, kernel and allocators. */
#include "core/tools/races/races.h"

#include "core/base/containers.h"
#include "core/memory/fetch.h"
#include "core/tools/races/internal.h"

enum {
    /* A thread library maps a guard below a stack, and the thread's own variables above it. */
    LARGEST_GUARD = 1 << 20
};

/* Until there is a second thread, the program runs with no probes. */
static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    Races *races = tool->data;
    if (!races->is_probing || code_is_in_loader(tool->machine, instruction->address))
        return;
    const unsigned ordering = instruction_ordering(instruction);
    if (ordering & IS_BARRIER) {
        tool_probe_instruction(tool, probes);
    } else if (ordering & IS_ATOMIC) {
        const unsigned implied =
            tool->machine->target.platform->locks_may_lack_barriers ? IS_FENCED : 0;
        probes_on_access(probes,
                         ordering & IS_EXCLUSIVE_STORE ? ACCESS_WRITE : ACCESS_READ | ACCESS_WRITE,
                         on_atomic_access, sites_memory_op(races, instruction, ordering | implied));
    } else if (!(ordering & IS_PRIVATE)) {
        MemoryOp *op = sites_memory_op(races, instruction, ordering);
        probes_on_access(probes, ACCESS_READ, on_plain_load, op);
        probes_ignore_window(probes, &races->unchecked);
        probes_on_access(probes, ACCESS_WRITE, on_plain_store, op);
        probes_ignore_window(probes, &races->unchecked);
    }
}

static void before_instruction(Tool *tool, GuestThread *thread)
{
    Races *races = tool->data;
    Instruction barrier;
    if (races->library_call && races->library_call != CALL_CREATION)
        return;
    const InstructionSet isa = registers_isa(&thread->regs, tool->machine->target.arch);
    if (instruction_fetch(tool->machine->memory, isa, thread->regs.pc, &barrier) &&
        instruction_condition_holds(&barrier, thread->regs.status))
        atomics_barrier(races, instruction_ordering(&barrier));
}

static void before_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    (void)budget;
    ((State *)tool->state)->was_replayed |= tool->machine->tool_changes == CHANGES_NEVER;
    Races *races = tool->data;
    clocks_set_running(races, thread);
    races->slot->ending_since = 0;
    private_stack_resume(races);
}

/* Threads. */

static void start_probing(Races *races)
{
    races->state->has_threads = races->is_probing || !program_is_in_go(races->machine);
    if (!races->state->has_threads && races->state->slots_used == 1)
        report_unchecked(races, SEVERITY_ERROR,
                         "--check races does not follow Go programs, so nothing was checked; use "
                         "`go build -race`");
    if (races->is_probing || !races->state->has_threads)
        return;
    races->is_probing = true;

    /* Unmuting has all code translated again. */
    tool_mute(races->tool, true);
    tool_mute(races->tool, false);
}

static void thread_created(Tool *tool, GuestThread *thread)
{
    Races *races = tool->data;
    GuestThread *creator = races->state->slots_used ? machine_current_thread(tool->machine) : NULL;
    if (creator) {
        start_probing(races);
        clocks_set_running(races, creator);
        private_stack_share(races);
    }
    state_of(races, thread)->slot = clocks_add_thread(races, creator, thread);
}

/* The program may exit while another thread is part of the way through its own end. */
static void thread_ended(Tool *tool, GuestThread *thread)
{
    Races *races = tool->data;
    const ThreadSlot *slot = &races->tables->slots[state_of(races, thread)->slot];
    if (tool->machine->outcome.kind != OUTCOME_EXIT || !slot->held_count)
        return;
    const HeldLock held = slot->held[slot->held_count - 1];
    clocks_set_running(races, thread);
    if (held.address < KERNEL_OBJECTS &&
        atomics_variable(races, held.address, 1)->is_released_by_kernel)
        conflicts_note_ending(races, held.since);
}

static void thread_removed(Tool *tool, GuestThread *thread)
{
    Races *races = tool->data;
    ThreadSlot *slot = WRITABLE(races, slots[state_of(races, thread)->slot]);
    slot->threads--;
    /* Only what the function that ends the thread has stored can announce the end. */
    for (size_t i = 0; i < COUNT_OF(slot->last_stores); i++) {
        if (slot->last_stores[i] &&
            (thread != races->thread ||
             !site_is_in_caller(
                 races, slot->last_stores[i],
                 sites_here(races, sites_memory_op_here(races, MEMORY_OP_SYSTEM_CALL)))))
            slot->last_stores[i] = 0;
    }
    if (thread == races->thread)
        races->thread = NULL;
}

static void thread_woken(Tool *tool, GuestThread *waker, GuestThread *woken)
{
    Races *races = tool->data;
    clocks_set_running(races, waker);
    ThreadSlot *slot = WRITABLE(races, slots[state_of(races, woken)->slot]);
    /* Waiting for a lock inside the library orders no more than finding it free does. */
    if (races->library_call || slot == races->slot)
        return;
    clock_join(slot->clock, races->slot->clock, races->state->width);
    clocks_next_epoch(races);
}

static void synchronised_in_kernel(Tool *tool, GuestThread *thread, Ordering ordering,
                                   uint64_t object)
{
    Races *races = tool->data;
    const bool is_word = ordering == ORDER_RELEASE_WORD || ordering == ORDER_ACQUIRE_WORD;
    const GuestAddr address = object % KERNEL_OBJECTS + (is_word ? 0 : KERNEL_OBJECTS);
    if (ordering == ORDER_NEW_OBJECT)
        shadow_clear(races, address, 1);
    if (ordering == ORDER_NEW_OBJECT || (!races->state->has_threads && ordering != ORDER_UNLOCK))
        return;
    clocks_set_running(races, thread);
    if (races->library_call && races->library_call != CALL_CREATION)
        return;
    SyncVar *sync = atomics_variable(races, address, is_word ? sizeof(uint32_t) : 1);
    if (ordering == ORDER_ACQUIRE || ordering == ORDER_ACQUIRE_WORD || ordering == ORDER_LOCK) {
        sync_acquire(races, sync, races->slot->clock);
    } else {
        clocks_release(races, sync);
        /* A pointer may go along, as in the data of an epoll event. */
        if (ordering == ORDER_RELEASE)
            private_stack_share(races);
        sync->is_released_by_kernel = true;
        const Epoch held_since = is_word ? locks_held_since(races, sync) : 0;
        if (held_since) {
            conflicts_note_ending(races, held_since);
            locks_release(races, sync);
            sync->value = 0;
        }
    }
    if (ordering == ORDER_LOCK)
        locks_take(races, sync, address,
                   sites_here(races, sites_memory_op_here(races, MEMORY_OP_SYSTEM_CALL)));
    else if (ordering == ORDER_UNLOCK)
        locks_release(races, sync);
}

static void syscall_used_resource(Tool *tool, GuestThread *thread, SystemUse use, uint64_t first,
                                  uint64_t count)
{
    Races *races = tool->data;
    clocks_set_running(races, thread);
    if (use == USE_CLOSES_DESCRIPTORS && races->library_call)
        shadow_clear(races, DESCRIPTORS + first * GRANULE, count * GRANULE);
    else if (races->library_call)
        return;
    else if (use == USE_DESCRIPTORS || use == USE_CLOSES_DESCRIPTORS)
        access_descriptors(races, first, count, use == USE_CLOSES_DESCRIPTORS);
    else
        access_buffer(races, first, count, use == USE_WRITES_BYTES ? ACCESS_WRITE : ACCESS_READ);
}

/* Memory that gets a new use. */

static void memory_changed(Tool *tool, const MemoryChange *change)
{
    const Region *region = &change->region;
    if (change->kind == CHANGE_WRITE || change->kind == CHANGE_PROTECT)
        return;
    /* A mapping that grows or shrinks in its place, as the heap does, keeps what it had. */
    const uint64_t size = region->end - region->start;
    const bool stays = change->kind == CHANGE_REMAP && change->source == region->start;
    const uint64_t kept = stays ? min_u64(size, change->source_size) : 0;
    shadow_clear(tool->data, region->start + kept, size - kept);
    if (change->kind == CHANGE_REMAP)
        shadow_clear(tool->data, change->source + kept, change->source_size - kept);
}

static void stack_changed(Tool *tool, const StackSpec *spec, bool declared)
{
    if (!declared || spec->kind != STACK_THREAD)
        return;
    const Region *region = mem_region_at(tool->machine->memory, spec->top - 1);
    const GuestAddr bottom = spec->top - min_u64(spec->top, spec->size);
    const bool has_own_region = region && region->kind != REGION_HEAP &&
                                region->kind != REGION_IMAGE &&
                                region->start + LARGEST_GUARD >= bottom;
    shadow_clear(tool->data, bottom, (has_own_region ? region->end : spec->top) - bottom);
}

static void thread_block_set(Tool *tool, GuestThread *thread, AddressRange block)
{
    (void)thread;
    shadow_clear(tool->data, block.start, block.end - block.start);
}

static void entering_allocator(Tool *tool, GuestThread *thread, AllocatorCall *call)
{
    Races *races = tool->data;
    if (!races->library_call && call->old.exists && !call->old.freed_at && call->request.frees)
        access_free(races, call->old.address, call->old.size);
    state_of(races, thread)->is_in_allocator = true;
    races->library_call = CALL_UNWATCHED;
}

static void allocator_returned(Tool *tool, GuestThread *thread, const AllocatorCall *call,
                               GuestAddr result)
{
    Races *races = tool->data;
    state_of(races, thread)->is_in_allocator = false;
    clocks_set_running(races, thread);
    /* An allocator rounds a size up, and a program may use the rest. */
    if (result)
        shadow_clear(races, result, align_up(call->request.size, GRANULE));
    else if (call->request.allocates && call->request.size && call->old.exists)
        shadow_clear(races, call->old.address, call->old.size);
}

/* The run as a whole. */

static void start(Tool *tool)
{
    static const AllocationEvents events = {.entering = entering_allocator,
                                            .returned = allocator_returned};
    Races *races = tool->data;
    races->tool = tool;
    races->machine = tool->machine;
    races->state = tool->state;
    races->word_size = arch_word_size(tool->machine->target.arch);
    races->library_call = CALL_UNWATCHED;
    library_calls_start(races);
    sparse_create(&races->table_space, sizeof(Tables), "--check races");
    sparse_create(&races->shadow,
                  (uint64_t)MAX_CHUNKS * CHUNK_SIZE / GRANULE * CELLS_PER_GRANULE *
                      sizeof(ShadowCell),
                  "--check races");
    races->tables = (const Tables *)races->table_space.bytes;
    races->allocations = allocations_listen(tool, &events);
    for (size_t i = 0; i < arrlenu(tool->machine->threads); i++)
        thread_created(tool, tool->machine->threads[i]);
}

static void stop(Tool *tool)
{
    Races *races = tool->data;
    sparse_destroy(&races->table_space);
    sparse_destroy(&races->shadow);
    source_cache_destroy(races->source_cache);
    sites_destroy(&races->sites);
    function_index_free(&races->library_calls);
    function_index_free(&races->string_functions);
}

/* The parent reports what has been found, and no other thread's access can reach the child. */
static void forked(Tool *tool)
{
    Races *races = tool->data;
    State *state = races->state;
    state->conflicts_classified = state->conflicts;
    state->edges_searched = state->edges;
    for (unsigned i = 0; races->slot && i < state->slots_used; i++)
        races->slot->clock[i] = races->tables->slots[i].clock[i];
}

typedef struct Saved {
    SparseSnapshot *tables, *shadow;
} Saved;

static void *save(Tool *tool)
{
    Races *races = tool->data;
    Saved *saved = NEW(Saved);
    *saved = (Saved){sparse_save(&races->table_space), sparse_save(&races->shadow)};
    return saved;
}

static void restore(Tool *tool, const void *pointer)
{
    Races *races = tool->data;
    const Saved *saved = pointer;
    sparse_restore(&races->table_space, saved->tables);
    sparse_restore(&races->shadow, saved->shadow);
    shadow_forget_recent_chunks(races);
}

static void drop_saved(void *pointer)
{
    Saved *saved = pointer;
    sparse_drop_snapshot(saved->tables);
    sparse_drop_snapshot(saved->shadow);
    free(saved);
}

static void finished(Tool *tool)
{
    Races *races = tool->data;
    /* A recording does not say how the kernel ordered the threads. */
    if (races->state->was_replayed && races->state->has_threads) {
        report_unchecked(races, SEVERITY_ERROR,
                         "--check races needs a live run, not a replay, so nothing was checked");
        return;
    }
    classify_conflicts(races);
    locks_find_cycles(races);
    if (races->state->has_lost_conflicts)
        report_unchecked(races, SEVERITY_WARNING,
                         "--check races has looked at only %d pairs of conflicting places",
                         MAX_CONFLICTS);
    if (races->state->edges == MAX_LOCK_EDGES)
        report_unchecked(races, SEVERITY_WARNING,
                         "--check races has looked at only %d pairs of nested locks",
                         MAX_LOCK_EDGES);
}

const ToolType races_tool = {
    "races",
    sizeof(Races),
    sizeof(State),
    sizeof(ThreadState),
    .events = {.start = start,
               .stop = stop,
               .translating = translating,
               .before_instruction = before_instruction,
               .wants_function = library_calls_want,
               .function_entered = library_call_entered,
               .function_returned = library_call_returned,
               .thread_created = thread_created,
               .thread_ended = thread_ended,
               .thread_removed = thread_removed,
               .thread_block_set = thread_block_set,
               .thread_woken = thread_woken,
               .synchronised_in_kernel = synchronised_in_kernel,
               .syscall_used_resource = syscall_used_resource,
               .before_run = before_run,
               .memory_changed = memory_changed,
               .stack_changed = stack_changed,
               .forked = forked,
               .save = save,
               .restore = restore,
               .drop_saved = drop_saved,
               .finished = finished},
    .needs_only_arguments = true,
};
