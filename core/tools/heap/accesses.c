/* Judges the instructions, the system calls and the devices that touch marked memory. */
#include "core/tools/heap/internal.h"

#include "core/base/containers.h"
#include "core/tools/heap/devices.h"
#include "core/tools/heap/heap.h"

enum {
    /* A string function may leave some of its work to helpers, this many calls down. */
    DEEPEST_HELPER = 3
};

static void raise_check_mode(Heap *heap, GuestAddr pc, CheckMode mode)
{
    InstructionInfo *info = instruction_info(heap, pc);
    if (info->mode >= mode)
        return;
    info->mode = mode;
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
void heap_follow_call(Heap *heap, const AllocatorCall *call)
{
    const bool fills =
        call && (call->function->zeroes || (call->request.allocates && call->request.frees));
    if (fills != heap->ignores_poison)
        engine_ignore_poison(heap->ignores_poison = fills);
}

/* One overrun in a nameless `memcpy` is many instructions, and its next caller is another bug. */
static GuestAddr place_of_access(Heap *heap, const GuestThread *thread)
{
    OpenCall open;
    return instruction_info(heap, thread->regs.pc)->has_line ||
                   !stack_open_call(machine_thread_stack(heap->machine, thread), thread->regs.sp, 0,
                                    &open)
               ? thread->regs.pc
               : place_of_call(open.return_address);
}

static __attribute__((noinline)) void check_poisoned_access(Heap *heap, GuestAddr address,
                                                            unsigned size, Access access)
{
    if (heap->ignores_poison)
        return;
    const GuestThread *thread = machine_current_thread(heap->machine);
    const GuestAddr pc = thread->regs.pc;
    if (allocations_open_call(heap->allocations, thread) || is_under_contract(heap, thread) ||
        allocations_in_own_code(heap->allocations, thread)) {
        raise_check_mode(heap, pc, CHECK_NONE);
    } else if (access == ACCESS_READ &&
               is_harmless_overread(heap, thread, instruction_info(heap, pc), address, size)) {
        raise_check_mode(heap, pc,
                         instruction_info(heap, pc)->searches_bytes ? CHECK_AS_SEARCH
                                                                    : CHECK_AS_SCANNER);
    } else {
        raise_check_mode(heap, pc, CHECK_BY_CALL);
        report_bad_access(
            heap, &(BadAccess){access, {address, size}, NULL, place_of_access(heap, thread)});
    }
}

static void on_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Heap *heap = context;
    if (shadow_clear_bytes(&heap->shadow, address, size) < size)
        check_poisoned_access(heap, address, size, access);
}

/* Such an instruction has been reported, so it must stay checked even if the allocator uses it. */
static void on_frequent_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Heap *heap = context;
    if (shadow_clear_bytes(&heap->shadow, address, size) < size &&
        !allocations_open_call(heap->allocations, heap->thread))
        check_poisoned_access(heap, address, size, access);
}

/* Nearly every call of such a function looks ahead, so the commonest case is settled at once. */
static void on_scanner_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Heap *heap = context;
    if (shadow_is_poisoned(&heap->shadow, address))
        check_poisoned_access(heap, address, size, access);
}

static void on_search_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Heap *heap = context;
    if (shadow_is_poisoned(&heap->shadow, address) &&
        !is_within_look_ahead(&heap->shadow, address, size))
        check_poisoned_access(heap, address, size, access);
}

void heap_translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    static AccessCallback *const callbacks[] = {[CHECK_BY_CALL] = on_frequent_access,
                                                [CHECK_AS_SCANNER] = on_scanner_access,
                                                [CHECK_AS_SEARCH] = on_search_access};
    Heap *heap = tool->data;
    string_calls_translating(heap, instruction->address, probes);
    bounds_translating(heap->bounds, instruction, probes);
    const InstructionInfo *info = address_filter_may_have(&heap->known_code, instruction->address)
                                      ? hmgetp_null(heap->code, instruction->address)
                                      : NULL;
    const CheckMode mode = info ? info->mode : CHECK_INLINE;
    if (mode == CHECK_INLINE)
        probes_on_poisoned_access(probes, heap->shadow.bits.bytes, on_access, heap);
    else if (mode != CHECK_NONE)
        probes_on_access(probes, ACCESS_READ | ACCESS_WRITE, callbacks[mode], heap);
}

void heap_system_access(Tool *tool, GuestThread *thread, Access access, GuestAddr address,
                        uint64_t size)
{
    Heap *heap = tool->data;
    const ByteRange range = {address, size};
    const StackPosition from = stack_position_of(heap->machine, thread);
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
    if (!heap || !size || !shadow_is_poisoned(&heap->shadow, start) ||
        !machine_current_thread(machine))
        return;
    const HeapBlock *block = allocations_block_near(heap->allocations, start);
    if (block && block->freed_at && start - block->address < block->size)
        report_bad_access(heap, &(BadAccess){ACCESS_READ, {start, size}, device, block->address});
}
