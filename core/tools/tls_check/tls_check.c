/*
 * Decides when each thread's block is checked: as the thread first fetches its thread pointer, or
 * at its end if it never does. Most programs have a layout that no runtime gets wrong, so the tool
 * that looks at instructions is attached only for the others.
 */
#include "core/tools/tls_check/tls_check.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/thread_locals.h"
#include "core/tools/allocations/allocations.h"

enum {
    WATCHED_BYTES = 32 /* after a heap block */
};

typedef struct TlsCheck {
    Allocations *allocations; /* NULL unless the runtime takes threads' blocks from the heap */
    bool has_judged_layout, at_risk;
    struct {
        GuestAddr key;
        bool value;
    } * unprobed; /* reads of the thread pointer that were translated with no check due */
} TlsCheck;

typedef struct Progress {
    unsigned unchecked_threads;
    GuestAddr last_checked;
    /* The block that was allocated last, and what followed it then. */
    AddressRange newest_block;
    uint32_t its_thread;
    uint8_t following[WATCHED_BYTES];
} Progress;

static bool check_is_due(const Tool *tool)
{
    return ((const Progress *)tool->state)->unchecked_threads > 0;
}

static void check(const Tool *tool, const GuestThread *thread, bool read)
{
    Progress *progress = tool->state;
    bool *is_unchecked = tool_thread_state(tool, thread);
    GuestAddr pointer = thread_pointer(tool->machine, thread);
    if (!*is_unchecked || (read && !pointer))
        return;
    *is_unchecked = false;
    progress->unchecked_threads--;
    /* A thread that shares its creator's block finds it in use. */
    const Allocations *allocations = ((const TlsCheck *)tool->data)->allocations;
    const HeapBlock *block =
        allocations && pointer ? allocations_block_near(allocations, pointer) : NULL;
    const bool is_in_block = block && !block->freed_at && pointer - block->address < block->size;
    if (pointer != progress->last_checked)
        tls_layout_check(tool->machine, thread, read,
                         is_in_block ? block->address + block->size : 0);
    progress->last_checked = pointer;
}

static void translating(Tool *child, const Instruction *instruction, Probes *probes)
{
    const Tool *tool = child->argument;
    if (!reads_thread_pointer(tool->machine, instruction))
        return;
    if (check_is_due(tool))
        tool_probe_instruction(child, probes);
    else
        hmput(((TlsCheck *)tool->data)->unprobed, instruction->address, true);
}

static void before_instruction(Tool *child, GuestThread *thread)
{
    const Tool *tool = child->argument;
    check(tool, thread, true);
    if (!check_is_due(tool))
        machine_retranslate(tool->machine, thread->regs.pc);
}

static const ToolType probing_tool = {
    "tls-check-probes",
    .events = {.translating = translating, .before_instruction = before_instruction},
};

static void probe_again_if_due(Tool *tool)
{
    TlsCheck *self = tool->data;
    if (!check_is_due(tool))
        return;
    for (size_t i = 0; i < hmlenu(self->unprobed); i++)
        machine_retranslate(tool->machine, self->unprobed[i].key);
    hmfree(self->unprobed);
}

static void entering_allocator(Tool *tool, GuestThread *thread, AllocatorCall *call)
{
    (void)thread, (void)call;
    ((Progress *)tool->state)->its_thread = 0;
}

static void allocated(Tool *tool, GuestThread *thread, const HeapBlock *block, bool is_zeroed)
{
    (void)is_zeroed;
    Progress *progress = tool->state;
    progress->newest_block = (AddressRange){block->address, block->address + block->size};
    if (mem_peek(tool->machine->memory, progress->newest_block.end, progress->following,
                 WATCHED_BYTES))
        progress->its_thread = thread->id;
}

/*
 * libctru puts a thread's stack and variables in one heap block, and clears the variables before it
 * creates the thread. With a wide alignment it clears the size of the next block too, and the
 * program crashes in the allocator much later, whether or not the thread uses its variables.
 */
static void stack_changed(Tool *tool, const StackSpec *spec, bool declared)
{
    Progress *progress = tool->state;
    const AddressRange block = progress->newest_block;
    const GuestThread *creator = machine_thread_with_id(tool->machine, progress->its_thread);
    uint8_t now[WATCHED_BYTES];
    if (!declared || !creator || spec->top - block.start > block.end - block.start ||
        !mem_peek(tool->machine->memory, block.end, now, sizeof now))
        return;
    progress->its_thread = 0;
    /* A neighbouring block starts after its header, and its owner may have changed it. */
    size_t changed = 4 * (size_t)arch_word_size(tool->machine->target.arch);
    const Allocations *allocations = ((const TlsCheck *)tool->data)->allocations;
    for (size_t i = 0; i < changed; i++)
        changed = allocations_block_at(allocations, block.end + i) ? i : changed;
    while (changed && now[changed - 1] == progress->following[changed - 1])
        changed--;
    if (changed)
        tls_layout_report_overrun(tool->machine, creator, block, block.end + changed - 1);
}

static void start_watching(Tool *tool)
{
    static const AllocationEvents events = {.entering = entering_allocator, .allocated = allocated};
    machine_attach(tool->machine, &probing_tool, tool);
    if (tool->machine->target.platform->thread_pointer_offset)
        ((TlsCheck *)tool->data)->allocations = allocations_listen(tool, &events);
}

static void thread_starting(Tool *tool, GuestThread *thread)
{
    TlsCheck *self = tool->data;
    Progress *progress = tool->state;
    if (!self->has_judged_layout && (self->at_risk = tls_layout_is_at_risk(tool->machine)))
        start_watching(tool);
    self->has_judged_layout = true;
    /* A thread that comes with a sound block of its own needs no watching. */
    bool inherited = thread->regs.tls == progress->last_checked;
    if (!self->at_risk || (!inherited && tls_layout_is_sound(tool->machine, thread)))
        return;
    *(bool *)tool_thread_state(tool, thread) = true;
    progress->unchecked_threads++;
    probe_again_if_due(tool);
}

static void thread_ended(Tool *tool, GuestThread *thread)
{
    if (check_is_due(tool))
        check(tool, thread, false);
}

static void restore(Tool *tool, const void *saved)
{
    (void)saved;
    probe_again_if_due(tool);
}

static void stop(Tool *tool)
{
    hmfree(((TlsCheck *)tool->data)->unprobed);
}

const ToolType tls_check_tool = {
    "tls-check",
    .data_size = sizeof(TlsCheck),
    .state_size = sizeof(Progress),
    .thread_state_size = sizeof(bool),
    .events = {.stop = stop,
               .thread_starting = thread_starting,
               .thread_ended = thread_ended,
               .stack_changed = stack_changed,
               .restore = restore},
};
