/* Chooses the moment and the roots of the search for leaks, and words what it finds. */
#include "core/tools/leaks/leaks.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"
#include "core/tools/leaks/search.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* Without it, an allocator's pointer to the next chunk could lie within the block. */
    RED_ZONE = 16,
    REMEMBERED_STACKS = 64,
};

typedef struct Leaks {
    Allocations *allocations;
    FunctionIndex exits;
    Finding **early; /* found before the heap was given back; an stb_ds array */
} Leaks;

typedef struct LeaksState {
    /* What `exit` does later only buries old pointers under frames that it leaves unwritten. */
    uint32_t exiting_thread;
    Registers at_exit;
    AddressRange ended_stacks[REMEMBERED_STACKS];
    size_t ended_count;
    bool has_searched;
} LeaksState;

static FunctionRows *search_for_exit(Module *module, bool is_program)
{
    (void)is_program;
    FunctionRows *rows = NULL;
    Symbol symbol;
    if (symbol_table_find(module_symbols(module), "exit", false, &symbol) && symbol.is_function)
        hmput(rows, symbol.address, module);
    return rows;
}

static bool wants_function(Tool *tool, GuestAddr pc)
{
    return function_index_at(&((Leaks *)tool->data)->exits, tool->machine->symbols, pc) != NULL;
}

static void function_entered(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    (void)call;
    LeaksState *state = tool->state;
    state->at_exit = machine_current_thread(tool->machine)->regs;
    state->exiting_thread = thread->id;
}

/* Of the thread that exits, only the registers that a call preserves can still matter. */
static void add_thread(Tool *tool, const GuestThread *thread, bool is_exiting, Roots *roots)
{
    const LeaksState *state = tool->state;
    const bool is_64_bit = tool->machine->target.arch == ARCH_AARCH64;
    const StackSpec *stack = stack_spec(machine_thread_stack(tool->machine, thread));
    const bool called_exit = thread->id == state->exiting_thread;
    const Registers *regs = called_exit ? &state->at_exit : &thread->regs;
    for (size_t i = 0; i < (is_64_bit ? COUNT_OF(regs->r) : ARM_LR + 1U); i++) {
        const bool is_preserved = is_64_bit ? i >= 18 && i <= 29 : i >= 4 && i <= 11;
        if (is_preserved || !(is_exiting || called_exit))
            arrput(roots->values, regs->r[i]);
    }
    for (size_t i = 0; !is_exiting && !called_exit && i < COUNT_OF(regs->vector); i++)
        arrput(roots->values, is_64_bit ? regs->vector[i] : (uint32_t)regs->vector[i]);
    arrput(roots->values, regs->sp);
    arrput(roots->values, regs->tls);
    const GuestAddr sp = called_exit ? regs->sp : thread->regs.sp;
    if (stack->size && stack->top - sp <= stack->size)
        arrput(roots->dead, ((AddressRange){stack->top - stack->size, sp}));
}

static Roots find_roots(Tool *tool)
{
    Machine *machine = tool->machine;
    const LeaksState *state = tool->state;
    Roots roots = {0};
    for (size_t i = 0; i < arrlenu(machine->threads); i++) {
        if (machine_thread_stack(machine, machine->threads[i]))
            add_thread(tool, machine->threads[i],
                       machine->threads[i] == machine_current_thread(machine), &roots);
        else
            arrput(roots.values, machine->threads[i]->regs.r[0]);
    }
    for (size_t i = 0; i < REMEMBERED_STACKS; i++)
        arrput(roots.dead, state->ended_stacks[i]);
    /* A 3DS program leaves its own stack before it gives the heap back. */
    const Stack *main_stack = stacks_main(machine->stacks);
    const StackSpec *spec = main_stack ? stack_spec(main_stack) : NULL;
    const GuestThread *last = machine_current_thread(machine);
    if (spec && last && last->id == spec->thread &&
        machine->target.platform->starts_on_loader_stack &&
        machine_thread_stack(machine, last) != main_stack)
        arrput(roots.dead,
               ((AddressRange){spec->top - spec->size,
                               last->id == state->exiting_thread ? state->at_exit.sp : spec->top}));
    return roots;
}

static Phrase phrase_blocks(uint64_t bytes, uint64_t blocks)
{
    return phrase("%s in %" PRIu64 " block%s", phrase_bytes(bytes).text, blocks,
                  blocks == 1 ? "" : "s");
}

static Finding *describe_leak(const Allocations *allocations, const Leak *leak)
{
    Finding *finding = finding_create(FINDING_LEAK);
    finding->thread = allocations_site_thread(allocations, leak->key);
    finding->backtrace = allocations_backtrace(allocations, leak->key);
    finding->pc = finding->backtrace.frames[0].pc;
    finding->address = leak->first;
    finding->has_address = true;
    finding_message(finding, "%s allocated in %s can no longer be reached",
                    phrase_blocks(leak->bytes, leak->blocks).text,
                    phrase_function(backtrace_blamed_frame(&finding->backtrace, true)).text);
    if (leak->held_blocks)
        finding_note(finding, "another %s can be reached only from there",
                     phrase_blocks(leak->held_bytes, leak->held_blocks).text);
    return finding;
}

/* Takes in, and clears, the later handles that the same calls made. */
static Finding *describe_handles(Machine *machine, OpenHandle *first, const OpenHandle *end)
{
    size_t count = 0;
    for (OpenHandle *handle = first; handle < end; handle++) {
        if (handle->value &&
            memcmp(handle->origin.calls, first->origin.calls, sizeof first->origin.calls) == 0) {
            handle->value = 0;
            count++;
        }
    }
    CallFrame frames[COUNT_OF(first->origin.calls)];
    CallChain chain = {frames, .count = 0};
    for (; chain.count < COUNT_OF(frames) && first->origin.calls[chain.count]; chain.count++)
        frames[chain.count] = (CallFrame){.pc = first->origin.calls[chain.count]};
    Finding *finding = finding_create(FINDING_LEAK);
    finding->thread = 1;
    finding->pc = first->origin.calls[0];
    finding->backtrace = backtrace_from_chain(machine->symbols, &chain);
    const BacktraceFrame *frame = backtrace_blamed_frame(&finding->backtrace, false);
    finding_message(
        finding, "%zu handle%s to %s, opened in %s, %s never closed and can no longer be reached",
        count, count == 1 ? "" : "s", first->object,
        frame ? phrase_function(frame).text : "the program", count == 1 ? "was" : "were");
    return finding;
}

static void search(Tool *tool)
{
    Machine *machine = tool->machine;
    Leaks *leaks = tool->data;
    ((LeaksState *)tool->state)->has_searched = true;
    while (arrlenu(leaks->early))
        finding_free(arrpop(leaks->early));
    if (machine->options.before_diagnosis)
        machine->options.before_diagnosis();
    Roots roots = find_roots(tool);
    OpenHandle *handles = machine->list_handles ? machine->list_handles(machine->system) : NULL;
    Leak *found = search_for_leaks(machine, leaks->allocations, &roots, handles);
    for (size_t i = 0; i < arrlenu(found); i++)
        arrput(leaks->early, describe_leak(leaks->allocations, &found[i]));
    for (size_t i = 0; i < arrlenu(handles); i++) {
        if (handles[i].value)
            arrput(leaks->early,
                   describe_handles(machine, &handles[i], handles + arrlenu(handles)));
    }
    arrfree(handles);
    arrfree(found);
    arrfree(roots.values);
    arrfree(roots.dead);
}

/* libctru gives its heaps back to the system just before it exits. */
static void before_unmap(Tool *tool, AddressRange range)
{
    const Leaks *leaks = tool->data;
    const Region *region = mem_region_at(tool->machine->memory, range.start);
    if (!tool->machine->target.platform->has_fixed_heap || !region || region->kind != REGION_HEAP ||
        ((LeaksState *)tool->state)->has_searched)
        return;
    for (const HeapBlock *block = NULL;
         (block = allocations_next_block(leaks->allocations, block));) {
        if (block->address >= range.start && block->address < range.end)
            return search(tool);
    }
}

static void finished(Tool *tool)
{
    Leaks *leaks = tool->data;
    const bool were_recorded = tool->machine->tool_changes == CHANGES_NEVER &&
                               findings_first_of(tool->machine->findings, FINDING_LEAK);
    if (tool->machine->outcome.kind != OUTCOME_EXIT || were_recorded)
        return;
    allocations_require(leaks->allocations, "--check leaks");
    if (!((LeaksState *)tool->state)->has_searched)
        search(tool);
    for (size_t i = 0; i < arrlenu(leaks->early); i++)
        findings_add(tool->machine, leaks->early[i]);
    arrsetlen(leaks->early, 0);
}

static void forget_stacks_within(LeaksState *state, AddressRange range)
{
    for (AddressRange *stack = state->ended_stacks; stack < state->ended_stacks + REMEMBERED_STACKS;
         stack++) {
        if (stack->start < range.end && range.start < stack->end)
            *stack = (AddressRange){0};
    }
}

/* The C library keeps an ended thread's stack for the next one. After a fork, none has ended. */
static void stack_changed(Tool *tool, const StackSpec *spec, bool declared)
{
    LeaksState *state = tool->state;
    const AddressRange range = {spec->top - spec->size, spec->top};
    const Region *region = mem_region_at(tool->machine->memory, range.start);
    if (declared)
        forget_stacks_within(state, range);
    else if (spec->kind == STACK_THREAD && !tool->machine->options.is_child && region &&
             region->kind != REGION_IMAGE)
        state->ended_stacks[state->ended_count++ % REMEMBERED_STACKS] = range;
}

static void memory_changed(Tool *tool, const MemoryChange *change)
{
    if (change->kind == CHANGE_MAP || change->kind == CHANGE_REMAP)
        forget_stacks_within(tool->state, (AddressRange){change->region.start, change->region.end});
}

static void entering(Tool *tool, GuestThread *thread, AllocatorCall *call)
{
    (void)tool;
    (void)thread;
    call->red_zone = (uint16_t)max_u64(call->red_zone, RED_ZONE);
}

static void start(Tool *tool)
{
    static const AllocationEvents events = {.entering = entering};
    Leaks *leaks = tool->data;
    leaks->exits.search = search_for_exit;
    leaks->allocations = allocations_listen(tool, &events);
}

static void stop(Tool *tool)
{
    Leaks *leaks = tool->data;
    while (arrlenu(leaks->early))
        finding_free(arrpop(leaks->early));
    arrfree(leaks->early);
    function_index_free(&leaks->exits);
}

const ToolType leaks_tool = {
    "leaks",
    sizeof(Leaks),
    sizeof(LeaksState),
    .needs_only_arguments = true,
    .events = {.start = start,
               .stop = stop,
               .wants_function = wants_function,
               .function_entered = function_entered,
               .before_unmap = before_unmap,
               .memory_changed = memory_changed,
               .stack_changed = stack_changed,
               .finished = finished},
};
