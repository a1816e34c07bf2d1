/* Hooks the allocators' functions, and turns each outermost call into changes to the records. */
#include "core/tools/allocations/internal.h"

#include "core/base/containers.h"

/* Where a call was made, by which to know its return and the calls within it. */
typedef struct OpenAt {
    GuestAddr function, sp; /* both 0 if no call is open */
} OpenAt;

typedef struct ThreadCalls {
    AllocatorCall call;
    OpenAt call_at;
    const AllocatorFunction *operator_function; /* an open `new` or `delete` */
    OpenAt operator_at;
    OpenAt rust_at;
} ThreadCalls;

static const AllocatorFunction *function_at(Allocations *allocations, GuestAddr pc)
{
    Machine *machine = allocations->tool->machine;
    if (!allocations->has_searched_unnamed) {
        allocations->has_searched_unnamed = true;
        allocations->unnamed =
            allocators_search_memory(machine->symbols, machine->memory, machine->target.arch);
    }
    const AllocatorFunction *function =
        allocations->unnamed ? hmget(allocations->unnamed, pc)
                             : function_index_at(&allocations->functions, machine->symbols, pc);
    if (!function || function->family != FAMILY_RUST)
        return function;
    /* Rust's functions are watched only to learn where their blocks come from. */
    return allocations->rust_allocator == RUST_UNKNOWN && function->arguments[0] == 's' ? function
                                                                                        : NULL;
}

static bool wants_function(Tool *tool, GuestAddr pc)
{
    return function_at(tool->data, pc) != NULL;
}

/* A longjmp or an exception may have ended the outer call unseen. */
static bool is_within(const FunctionCall *call, const OpenAt *outer)
{
    return call->sp < outer->sp || (call->sp == outer->sp && call->function != outer->function);
}

/* VRAM is so small that programs fill it exactly. To `realloc`, a size of 0 may mean `free`. */
bool allocations_can_enlarge(const Allocations *allocations, const AllocatorCall *call)
{
    const Machine *machine = allocations->tool->machine;
    const AllocatorRequest *request = &call->request;
    const uint64_t largest =
        (machine->target.arch == ARCH_ARM ? INT32_MAX : INT64_MAX) - UINT16_MAX;
    return machine->tool_changes != CHANGES_NEVER && call->function->family != FAMILY_VRAM &&
           request->allocates && request->size <= largest && (request->size || !request->block);
}

static void add_red_zone(const Allocations *allocations, AllocatorCall *call)
{
    if (!allocations_can_enlarge(allocations, call)) {
        call->red_zone = 0;
        return;
    }
    const char *letters = call->function->arguments;
    for (unsigned i = 0; letters[i]; i++) {
        if (letters[i] == 's' || letters[i] == 'n')
            tool_change_argument(allocations->tool, i,
                                 letters[i] == 's' ? call->request.size + call->red_zone : 1);
    }
}

/* `malloc` and `free` need no parsing. Only `pvalloc` makes more of a lone size. */
static inline void read_request(AllocatorCall *call, const Registers *regs)
{
    const char *letters = call->function->arguments;
    if (letters[0] == 'p' && !letters[1])
        call->request = (AllocatorRequest){.frees = true, .block = regs->r[0]};
    else if (letters[0] == 's' && !letters[1] && call->function->name[0] != 'p')
        call->request = (AllocatorRequest){.allocates = true, .size = regs->r[0]};
    else
        call->request = allocator_request(call->function, regs);
}

static void function_entered(Tool *tool, GuestThread *thread, const FunctionCall *entry)
{
    Allocations *allocations = tool->data;
    ThreadCalls *calls = tool_thread_state(tool, thread);
    if (is_within(entry, &calls->call_at))
        return;
    const AllocatorFunction *function =
        allocations->unnamed ? hmget(allocations->unnamed, entry->function)
                             : function_index_recall(&allocations->functions,
                                                     tool->machine->symbols, entry->function);
    if (function->family == FAMILY_RUST) {
        calls->rust_at = (OpenAt){entry->function, entry->sp};
        return;
    }
    const bool in_operator = is_within(entry, &calls->operator_at);
    if (allocator_is_operator(function)) {
        if (!in_operator) {
            calls->operator_function = function;
            calls->operator_at = (OpenAt){entry->function, entry->sp};
        }
        return;
    }
    AllocatorCall *call = &calls->call;
    call->function = function;
    call->named_by = in_operator ? calls->operator_function : function;
    read_request(call, &thread->regs);
    call->old = (HeapBlock){0};
    call->sp = entry->sp;
    /* Some programs give `free` a null pointer as often as a block. */
    const bool changes_blocks = call->request.allocates || call->request.block;
    call->site = changes_blocks ? call_site_here(&allocations->sites, thread) : 0;
    call->red_zone = 0;
    calls->call_at = (OpenAt){entry->function, entry->sp};
    calls->operator_at = (OpenAt){0};
    const HeapBlock *old =
        call->request.block ? allocations_block_at(allocations, call->request.block) : NULL;
    if (old)
        call->old = *old;
    /* glibc frees what a thread's cache holds, which the program has freed already. */
    if (call->request.block && (!old || old->freed_at) &&
        is_own_code(allocations, entry->return_address - 2))
        call->request = (AllocatorRequest){0};
    TELL(allocations, entering, thread, call);
    if (call->red_zone)
        add_red_zone(allocations, call);
    if (!old || old->freed_at || !call->request.frees)
        return;
    /* Another thread may be given this memory before the call has returned. */
    block_table_mark_freed(&allocations->blocks, old, call->site, tool->machine->instructions);
    if (!call->request.allocates)
        TELL(allocations, freed, thread, old);
}

static __attribute__((noinline)) void
finish_allocation(Allocations *allocations, GuestThread *thread, const AllocatorCall *call)
{
    Machine *machine = allocations->tool->machine;
    const GuestAddr result =
        allocator_result(&call->request, thread->regs.r[0], machine->memory, machine->target.arch);
    const bool resizes = call->old.exists && !call->old.freed_at;
    TELL(allocations, returned, thread, call, result);
    if (result) {
        HeapBlock *block =
            block_table_add_live(&allocations->blocks, result, call->named_by->family);
        block->size = call->request.size;
        block->allocated_after = machine->instructions;
        block->allocated_at = call->site;
        block->red_zone = call->red_zone;
        if (resizes) {
            TELL(allocations, resized, thread, &call->old, block);
        } else {
            TELL(allocations, allocated, thread, block, call->function->zeroes);
        }
    } else if (resizes && call->request.size == 0) {
        TELL(allocations, freed, thread, &call->old);
    } else if (resizes) {
        const HeapBlock *block = block_table_add_copy(&allocations->blocks, &call->old);
        TELL(allocations, resized, thread, block, block);
    }
}

static bool is_return_from(const FunctionCall *entry, const OpenAt *open)
{
    return entry->sp == open->sp && entry->function == open->function;
}

static void function_returned(Tool *tool, GuestThread *thread, const FunctionCall *entry)
{
    ThreadCalls *calls = tool_thread_state(tool, thread);
    if (is_return_from(entry, &calls->operator_at))
        calls->operator_at = (OpenAt){0};
    if (is_return_from(entry, &calls->rust_at))
        rust_call_returned(tool->data, entry, thread->regs.r[0]);
    if (!is_return_from(entry, &calls->call_at))
        return;
    calls->call_at = (OpenAt){0};
    const AllocatorCall *call = &calls->call;
    Allocations *allocations = tool->data;
    if (call->request.allocates) {
        finish_allocation(allocations, thread, call);
        return;
    }
    /* `malloc_usable_size` must not offer the red zone. */
    if (call->request.measures && call->old.red_zone)
        tool_change_argument(tool, 0, call->old.size);
    TELL(allocations, returned, thread, call, 0);
}

const AllocatorCall *allocations_open_call(Allocations *allocations, const GuestThread *thread)
{
    const ThreadCalls *calls = tool_thread_state(allocations->tool, thread);
    return calls->call_at.sp ? &calls->call : NULL;
}

bool allocations_can_be_followed(Allocations *allocations)
{
    Machine *machine = allocations->tool->machine;
    if (allocations->blocks.counts.used)
        return true;
    AllocatorEntry *entries =
        allocators_find(machine->symbols, machine->memory, machine->target.arch);
    const bool found = arrlenu(entries) > 0;
    arrfree(entries);
    return found;
}

static void start(Tool *tool)
{
    Allocations *allocations = tool->data;
    allocations->tool = tool;
    allocations->sites.machine = tool->machine;
    allocations->functions.search = allocators_search;
    arrput(allocations->listeners, (Listener){0});
    block_table_create(&allocations->blocks);
}

static void stop(Tool *tool)
{
    Allocations *allocations = tool->data;
    arrfree(allocations->listeners);
    function_index_free(&allocations->functions);
    hmfree(allocations->unnamed);
    block_table_destroy(&allocations->blocks);
    call_sites_free(&allocations->sites);
}

static void *save(Tool *tool)
{
    return block_table_save(&((Allocations *)tool->data)->blocks);
}

static size_t pages_to_save(Tool *tool)
{
    const BlockTable *table = &((Allocations *)tool->data)->blocks;
    return sparse_pages_to_save(&table->records) + sparse_pages_to_save(&table->buckets);
}

static void restore(Tool *tool, const void *saved)
{
    block_table_restore(&((Allocations *)tool->data)->blocks, saved);
}

static const ToolType allocations_tool = {
    "allocations",
    sizeof(Allocations),
    sizeof(Pools),
    .thread_state_size = sizeof(ThreadCalls),
    .needs_only_arguments = true,
    .events = {.start = start,
               .stop = stop,
               .translating = client_requests_find,
               .before_instruction = client_requests_serve,
               .wants_function = wants_function,
               .function_entered = function_entered,
               .function_returned = function_returned,
               .save = save,
               .pages_to_save = pages_to_save,
               .restore = restore,
               .drop_saved = block_table_drop_saved},
};

Allocations *allocations_listen(Tool *tool, const AllocationEvents *events)
{
    const Tool *shared = machine_tool(tool->machine, &allocations_tool)
                             ?: machine_attach(tool->machine, &allocations_tool, NULL);
    Allocations *allocations = shared->data;
    arrlast(allocations->listeners) = (Listener){tool, *events};
    arrput(allocations->listeners, (Listener){0});
    allocations->serves_requests |= events->entering || events->marked;
    return allocations;
}
