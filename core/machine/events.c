/* Passes on to the tools what the machine's parts and the guest system have to tell. */
#include "core/machine/execution.h"

#include "core/base/containers.h"

/* The portable generator makes some of the guest's own stores by the same calls as the system. */
static void on_memory_change(void *context, const MemoryChange *change)
{
    const Machine *machine = context;
    const Execution *execution = machine->execution;
    if (change->kind != CHANGE_WRITE || !execution->running || execution->is_copying_for_tool)
        NOTIFY(machine, memory_changed, change);
}

static void on_memory_use(void *context, Access access, GuestAddr address, uint64_t size)
{
    const Machine *machine = context;
    GuestThread *thread = machine->execution->thread;
    if (!access)
        NOTIFY(machine, before_unmap, (AddressRange){address, address + size});
    else if (thread && !machine->execution->running)
        NOTIFY(machine, syscall_accessing_memory, thread, access, address, size);
}

void events_follow_listeners(Machine *machine)
{
    mem_set_use_observer(machine->memory,
                         LISTENERS(machine, syscall_accessing_memory) ||
                                 LISTENERS(machine, before_unmap)
                             ? on_memory_use
                             : NULL,
                         machine);
}

static void on_symbols_change(void *context, const SymbolsChange *change)
{
    const Machine *machine = context;
    NOTIFY(machine, symbols_changed, change);
}

static void on_stack_change(void *context, const StackSpec *spec, bool declared)
{
    const Machine *machine = context;
    NOTIFY(machine, stack_changed, spec, declared);
}

void events_start(Machine *machine)
{
    mem_set_observer(machine->memory, (MemoryObserver){on_memory_change, machine});
    symbols_set_observer(machine->symbols, (SymbolsObserver){on_symbols_change, machine});
    stacks_set_observer(machine->stacks, on_stack_change, machine);
}

void on_any_call(void *context, GuestAddr target)
{
    const Machine *machine = context;
    NOTIFY(machine, calling, machine->execution->thread, engine_pc(), target & ~(GuestAddr)1);
}

void machine_emit(Machine *machine, const GuestThread *thread, Event event)
{
    if (!machine_traces(machine, event.kind))
        return;
    event.thread = thread->id;
    event.isa = registers_isa(&thread->regs, machine->target.arch);
    if (!event.pc)
        event.pc = thread->regs.pc;
    NOTIFY(machine, traced, &event);
}

void trace_fault(Machine *machine, const GuestThread *thread, const Fault *fault)
{
    if (fault->kind == FAULT_UNDEFINED) {
        machine_emit(machine, thread, (Event){EVENT_UNDEFINED, .pc = fault->pc});
    } else if (fault->kind == FAULT_UNMAPPED) {
        machine_emit(machine, thread,
                     (Event){EVENT_UNMAPPED, .pc = fault->pc, .access = fault->access,
                             .size = fault->size, .address = fault->address,
                             .value = fault->value});
    }
}

void machine_set_thread_block(Machine *machine, GuestThread *thread, GuestAddr start, uint64_t size)
{
    NOTIFY(machine, thread_block_set, thread, (AddressRange){start, start + size});
}

void machine_note_wake(Machine *machine, GuestThread *waker, GuestThread *woken)
{
    NOTIFY(machine, thread_woken, waker, woken);
}

bool machine_wants_inputs(const Machine *machine)
{
    return LISTENERS(machine, syscall_taking_input) != 0;
}

void machine_note_input(Machine *machine, GuestThread *thread, const SystemInput *input)
{
    NOTIFY(machine, syscall_taking_input, thread, input);
}

void machine_note_output(Machine *machine, OutputStream stream, const void *data, size_t size)
{
    NOTIFY(machine, printed, stream, data, size);
}

void machine_note_failure(Machine *machine, const GuestThread *thread, const FailedRequest *request)
{
    NOTIFY(machine, request_failed, thread, request);
}

void machine_before_wait(Machine *machine)
{
    NOTIFY(machine, flush, FLUSH_BEFORE_WAIT);
}

void machine_before_fork(Machine *machine)
{
    machine->has_forked = true;
    NOTIFY(machine, forking);
}

void machine_in_child(Machine *machine)
{
    machine->options.is_child = true;
    NOTIFY(machine, forked);
}

void machine_finish(Machine *machine)
{
    engine_update_counters();
    for (size_t i = 0; machine->outcome.kind == OUTCOME_EXIT && i < arrlenu(machine->threads); i++)
        NOTIFY(machine, thread_ended, machine->threads[i]);
    NOTIFY(machine, finished);
}

void machine_add_to_report(Machine *machine, struct Report *report)
{
    NOTIFY(machine, add_to_report, report);
}
