/* The trace events that the machine sees for itself. */
#include "core/machine/execution.h"

#include "core/arch/instruction.h"
#include "core/arch/system_registers.h"
#include "core/base/containers.h"
#include "core/memory/fetch.h"
#include "core/tools/recorder/recorder.h"

#include <string.h>

/* Functions that only fetch a thread pointer, or an address near it, for their caller. */
static const char *const tls_helpers[] = {
    "__aeabi_read_tp",        "__tls_get_addr",         "getThreadLocalStorage",
    "getThreadCommandBuffer", "getThreadStaticBuffers", "getThreadVars",
};

/* Without a name to go by: a few ARM instructions that have no frame and then return. */
static bool looks_like_tls_helper(Machine *machine, GuestAddr pc)
{
    const uint32_t bx_lr = 0xe12fff1e;
    uint32_t next[2] = {0};
    return machine->target.arch == ARCH_ARM &&
           mem_peek(machine->memory, pc + 4, next, sizeof next) &&
           (next[0] == bx_lr || next[1] == bx_lr);
}

bool machine_is_tls_helper(Machine *machine, GuestAddr pc)
{
    Symbol symbol;
    if (machine->target.arch == ARCH_ARM && pc >= KERNEL_CODE_START)
        return true;
    if (!symbols_at(machine->symbols, pc, &symbol))
        return looks_like_tls_helper(machine, pc);
    for (size_t i = 0; i < COUNT_OF(tls_helpers); i++) {
        if (strcmp(symbol.name, tls_helpers[i]) == 0)
            return true;
    }
    return false;
}

static GuestAddr code_that_asked(Machine *machine, const GuestThread *thread, GuestAddr pc)
{
    enum {
        MOST_NESTED_HELPERS = 3
    };
    const Stack *stack =
        machine_is_tls_helper(machine, pc) ? machine_thread_stack(machine, thread) : NULL;
    if (!stack)
        return pc;
    CallChain chain = stack_chain(stack, pc, thread->regs.sp, MOST_NESTED_HELPERS + 1);
    size_t frame = 0;
    while (frame + 1 < chain.count &&
           (frame == 0 || machine_is_tls_helper(machine, chain.frames[frame].pc)))
        frame++;
    pc = chain.frames[frame].pc;
    free(chain.frames);
    return pc;
}

void machine_emit(Machine *machine, const GuestThread *thread, Event event)
{
    if (!machine_traces(machine, event.kind))
        return;
    event.thread = thread->id;
    event.isa = registers_isa(&thread->regs, machine->target.arch);
    if (!event.pc)
        event.pc = thread->regs.pc;
    if (event.kind == EVENT_TLS)
        event.pc = code_that_asked(machine, thread, event.pc);
    machine->options.on_event(machine->options.context, machine, &event);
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

void trace_guest_call(void *context, GuestAddr target)
{
    Machine *machine = context;
    const GuestThread *thread = machine->execution->thread;
    machine_emit(machine, thread,
                 (Event){EVENT_CALL, .pc = engine_pc(), .address = target & ~(GuestAddr)1,
                         .value = stack_depth(thread->tracking->stack) + 1});
}

static bool is_thread_register(const SystemAccess *access)
{
    return strncmp(access->name, "TPIDR", strlen("TPIDR")) == 0 && access->user == USER_ALLOWED;
}

static bool tracer_wants(void *context, GuestAddr pc, InstructionSet isa, uint32_t encoding)
{
    (void)pc;
    const Machine *machine = context;
    SystemAccess access;
    if (machine_traces(machine, EVENT_INSTRUCTION))
        return true;
    return system_access_decode(isa, encoding, &access) &&
           (machine_traces(machine, EVENT_COPROC) || is_thread_register(&access));
}

static void trace_thread_register(Machine *machine, const GuestThread *thread,
                                  const Instruction *instruction, const SystemAccess *access)
{
    const Registers *regs = &thread->regs;
    bool kernel = machine->target.arch == ARCH_ARM && regs->pc >= KERNEL_CODE_START;
    /* A core without the register has only the kernel's helper. */
    if (!kernel && (access->needs & ~machine->target.cpu->features))
        return;
    unsigned rt =
        instruction->isa == ISA_A64 ? instruction->encoding & 31 : instruction->encoding >> 12 & 15;
    uint64_t value = strcmp(access->name, "TPIDRURW") == 0 ? regs->tls_user : regs->tls;
    if (access->write)
        value = rt < COUNT_OF(regs->r) ? regs->r[rt] : 0;
    machine_emit(machine, thread,
                 (Event){EVENT_TLS, .access = access->write ? ACCESS_WRITE : ACCESS_READ,
                         .value = value, .text = kernel ? "__kuser_get_tls" : access->name});
}

static bool tracer_visit(void *context, Machine *machine, GuestThread *thread)
{
    (void)context;
    machine_emit(machine, thread, (Event){.kind = EVENT_INSTRUCTION});
    if (!machine_traces(machine, EVENT_COPROC) && !machine_traces(machine, EVENT_TLS))
        return false;
    const Registers *regs = &thread->regs;
    Instruction instruction;
    SystemAccess access;
    if (!instruction_fetch(machine->memory, registers_isa(regs, machine->target.arch), regs->pc,
                           &instruction) ||
        !system_access_decode(instruction.isa, instruction.encoding, &access) ||
        !instruction_condition_holds(&instruction, regs->status))
        return false;
    /* What the kernel's helpers do is not the program's use of a coprocessor. */
    if (machine->target.arch != ARCH_ARM || regs->pc < KERNEL_CODE_START)
        machine_emit(machine, thread, (Event){.kind = EVENT_COPROC});
    if (is_thread_register(&access))
        trace_thread_register(machine, thread, &instruction, &access);
    return false;
}

void tracing_start(Machine *machine)
{
    machine->execution->tracer = (Observer){machine, tracer_wants, tracer_visit};
    if (machine->options.traces &
        (EVENT_BIT(EVENT_INSTRUCTION) | EVENT_BIT(EVENT_COPROC) | EVENT_BIT(EVENT_TLS)))
        machine_observe(machine, &machine->execution->tracer);
}

void machine_set_thread_block(Machine *machine, GuestThread *thread, GuestAddr start, uint64_t size)
{
    if (machine->recorder)
        recorder_thread_block(machine->recorder, thread, start, size);
    if (!machine_traces(machine, EVENT_TLS))
        return;
    arrput(thread->tracking->blocks, ((AddressRange){start, start + size}));
    engine_forget_pages();
}

static bool overlaps(AddressRange range, GuestAddr start, uint64_t size)
{
    return start < range.end && range.start < start + size;
}

static bool in_thread_block(const GuestThread *thread, GuestAddr start, uint64_t size)
{
    const AddressRange *blocks = thread->tracking->blocks;
    for (size_t i = 0; i < arrlenu(blocks); i++) {
        if (overlaps(blocks[i], start, size))
            return true;
    }
    return overlaps(thread->tracking->variables, start, size);
}

bool tracing_watches(const Machine *machine, GuestAddr page)
{
    for (size_t i = 0; machine_traces(machine, EVENT_TLS) && i < arrlenu(machine->threads); i++) {
        if (in_thread_block(machine->threads[i], page, GUEST_PAGE_SIZE))
            return true;
    }
    return false;
}

void trace_access(Machine *machine, Access access, GuestAddr address, unsigned size)
{
    if (!in_thread_block(machine->execution->thread, address, size))
        return;
    const GuestThread *thread = machine_sync(machine);
    Event event = {EVENT_TLS,          .access = access,          .size = size,
                   .address = address, .value = thread->regs.tls, .text = "thread block"};
    if (overlaps(thread->tracking->variables, address, size))
        trace_variable(machine, thread, event);
    else
        machine_emit(machine, thread, event);
}
