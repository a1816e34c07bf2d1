/* Judges the instructions, the system calls and the devices that touch marked memory. */
#include "core/tools/heap/internal.h"

#include "core/base/containers.h"
#include "core/tools/heap/devices.h"
#include "core/tools/heap/heap.h"

enum {
    /* A string function may leave some of its work to helpers, this many calls down. */
    DEEPEST_HELPER = 3
};

static void check_another_way(Heap *heap, GuestAddr pc, Checking checking)
{
    CodeFacts *facts = facts_at(heap, pc);
    if (facts->checking >= checking)
        return;
    facts->checking = checking;
    machine_retranslate(heap->machine, pc);
}

static bool is_open(Heap *heap, const GuestThread *thread, const StringCall *call)
{
    const Stack *stack = machine_thread_stack(heap->machine, thread);
    OpenCall open;
    for (size_t i = 0; i < DEEPEST_HELPER && stack_open_call(stack, thread->regs.sp, i, &open);
         i++) {
        if (open.sp == call->sp && open.return_address == call->return_address)
            return true;
    }
    return false;
}

/* A function that ends by jumping to a string function has the same open call, so ask its name. */
static bool is_under_contract(Heap *heap, const GuestThread *thread)
{
    const HeapThread *state = tool_thread_state(heap->tool, thread);
    Symbols *symbols = heap->machine->symbols;
    const GuestAddr pc = thread->regs.pc;
    Symbol symbol;
    GuestAddr bias;
    if (symbols_at(symbols, pc, &symbol))
        return is_string_function(heap, pc);
    return is_open(heap, thread, &state->string_call) &&
           symbols_module_at(symbols, pc, &bias) ==
               symbols_module_at(symbols, state->string_call.function, &bias);
}

/*
 * `calloc` and `realloc` call `memset` and `memcpy`. In a stripped program those have no contract,
 * so their instructions must stay checked for their other callers.
 */
static bool may_be_shared_code(Heap *heap, const GuestThread *thread, const AllocatorCall *call)
{
    const bool fills = call->function->zeroes || (call->request.allocates && call->request.frees);
    const HeapThread *state = tool_thread_state(heap->tool, thread);
    const bool has_contracts = state->string_call.function != 0;
    OpenCall open;
    return fills && !has_contracts &&
           stack_open_call(machine_thread_stack(heap->machine, thread), thread->regs.sp, 0,
                           &open) &&
           open.sp != call->sp;
}

/* One overrun in a nameless `memcpy` is many instructions, and its next caller is another bug. */
static GuestAddr place_of_access(Heap *heap, const GuestThread *thread)
{
    OpenCall open;
    return facts_at(heap, thread->regs.pc)->has_line ||
                   !stack_open_call(machine_thread_stack(heap->machine, thread), thread->regs.sp, 0,
                                    &open)
               ? thread->regs.pc
               : place_of_call(open.return_address);
}

static __attribute__((noinline)) void judge(Heap *heap, GuestAddr address, unsigned size,
                                            Access access)
{
    const GuestThread *thread = machine_current_thread(heap->machine);
    const GuestAddr pc = thread->regs.pc;
    const AllocatorCall *call = allocations_open_call(heap->allocations, thread);
    if (call) {
        check_another_way(
            heap, pc, may_be_shared_code(heap, thread, call) ? CHECKING_BY_CALL : CHECKING_NONE);
    } else if (is_under_contract(heap, thread) ||
               allocations_in_own_code(heap->allocations, thread)) {
        check_another_way(heap, pc, CHECKING_NONE);
    } else if (access == ACCESS_READ &&
               is_harmless_overread(heap, thread, facts_at(heap, pc), address, size)) {
        check_another_way(heap, pc,
                          facts_at(heap, pc)->searches_bytes ? CHECKING_AS_SEARCH
                                                             : CHECKING_AS_SCANNER);
    } else {
        check_another_way(heap, pc, CHECKING_BY_CALL);
        report_bad_access(
            heap, &(BadAccess){access, {address, size}, NULL, place_of_access(heap, thread)});
    }
}

static void on_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Heap *heap = context;
    if (shadow_clear_bytes(&heap->shadow, address, size) < size)
        judge(heap, address, size, access);
}

/* The allocator is the usual reason for such an instruction to touch a mark. */
static void on_frequent_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Heap *heap = context;
    if (shadow_clear_bytes(&heap->shadow, address, size) < size &&
        !allocations_open_call(heap->allocations, heap->thread))
        judge(heap, address, size, access);
}

/* Nearly every call of such a function looks ahead, so the commonest case is settled at once. */
static void on_scanner_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Heap *heap = context;
    if (shadow_is_marked(&heap->shadow, address))
        judge(heap, address, size, access);
}

static void on_search_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Heap *heap = context;
    if (shadow_is_marked(&heap->shadow, address) &&
        !is_within_look_ahead(&heap->shadow, address, size))
        judge(heap, address, size, access);
}

void heap_translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    static AccessCallback *const callbacks[] = {[CHECKING_BY_CALL] = on_frequent_access,
                                                [CHECKING_AS_SCANNER] = on_scanner_access,
                                                [CHECKING_AS_SEARCH] = on_search_access};
    Heap *heap = tool->data;
    string_calls_translating(heap, instruction->address, probes);
    bounds_translating(heap->bounds, instruction, probes);
    const CodeFacts *facts = hmgetp_null(heap->code, instruction->address);
    const Checking checking = facts ? facts->checking : CHECKING_INLINE;
    if (checking == CHECKING_INLINE)
        probes_on_marked_access(probes, heap->shadow.bits.bytes, on_access, heap);
    else if (checking != CHECKING_NONE)
        probes_on_access(probes, ACCESS_READ | ACCESS_WRITE, callbacks[checking], heap);
}

void heap_system_access(Tool *tool, GuestThread *thread, Access access, GuestAddr address,
                        uint64_t size)
{
    Heap *heap = tool->data;
    const ByteRange range = {address, size};
    const Viewpoint from = viewpoint_of(heap->machine, thread);
    if (address >= from.sp)
        bounds_check_range(heap->bounds, &from,
                           &(RangeAccess){"the system", access, address, size, 0});
    if (is_clear(heap, range) || allocations_open_call(heap->allocations, thread) ||
        allocations_in_own_code(heap->allocations, thread))
        return;
    report_bad_access(heap,
                      &(BadAccess){access, range, "the system", place_of_access(heap, thread)});
}

void heap_note_device_read(Machine *machine, const char *device, GuestAddr start, uint64_t size)
{
    const Tool *tool = machine_tool(machine, &heap_tool);
    Heap *heap = tool ? tool->data : NULL;
    if (!heap || !size || !shadow_is_marked(&heap->shadow, start) ||
        !machine_current_thread(machine))
        return;
    const HeapBlock *block = allocations_block_near(heap->allocations, start);
    if (block && block->freed_at && start - block->address < block->size)
        report_bad_access(heap, &(BadAccess){ACCESS_READ, {start, size}, device, block->address});
}
