/* --trace tls: each use of a thread register, and each access to a thread's own variables. */
#include "core/tools/trace/trace.h"

#include "core/base/containers.h"
#include "core/machine/extra_features.h"
#include "core/machine/stack/tracking.h"
#include "core/tools/trace/system_access.h"

#include <string.h>

enum {
    MOST_NESTED_HELPERS = 3
};

typedef struct TlsTrace {
    ThreadLocals *locals;
} TlsTrace;

typedef struct ThreadRanges {
    AddressRange block;     /* the system's */
    AddressRange variables; /* the program's and its libraries' */
} ThreadRanges;

/* An event belongs to the code that called a helper such as __aeabi_read_tp, not to the helper. */
static void emit(Machine *machine, const GuestThread *thread, Event event)
{
    const Registers *regs = &thread->regs;
    if (is_tls_helper(machine, regs->pc)) {
        CallChain chain = stack_chain(machine_thread_stack(machine, thread), regs->pc, regs->sp,
                                      MOST_NESTED_HELPERS + 1);
        size_t frame = 0;
        while (frame + 1 < chain.count &&
               (frame == 0 || is_tls_helper(machine, chain.frames[frame].pc)))
            frame++;
        event.pc = chain.frames[frame].pc;
        free(chain.frames);
    }
    machine_emit(machine, thread, event);
}

static void watch_all_threads(Tool *tool)
{
    const unsigned accesses = ACCESS_READ | ACCESS_WRITE;
    WatchedRange *watched = NULL;
    for (size_t i = 0; i < arrlenu(tool->machine->threads); i++) {
        const ThreadRanges *own = tool_thread_state(tool, tool->machine->threads[i]);
        if (own->block.start < own->block.end)
            arrput(watched, ((WatchedRange){own->block.start, own->block.end, accesses}));
        if (own->variables.start < own->variables.end)
            arrput(watched, ((WatchedRange){own->variables.start, own->variables.end, accesses}));
    }
    tool_watch(tool, watched, arrlenu(watched));
    arrfree(watched);
}

static bool is_thread_register(const SystemAccess *access)
{
    return strncmp(access->name, "TPIDR", strlen("TPIDR")) == 0 && access->user == USER_ALLOWED;
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    SystemAccess access;
    if (system_access_decode(instruction->isa, instruction->encoding, &access) &&
        is_thread_register(&access))
        tool_probe_instruction(tool, probes);
}

static void trace_register(Machine *machine, const GuestThread *thread,
                           const Instruction *instruction, const SystemAccess *access)
{
    const Registers *regs = &thread->regs;
    bool kernel = is_kernel_helper(machine, regs->pc);
    /* A core without the register has only the kernel's helper. */
    if (!kernel && (access->needs & ~machine_features_at(machine, regs->pc)))
        return;
    unsigned rt =
        instruction->isa == ISA_A64 ? instruction->encoding & 31 : instruction->encoding >> 12 & 15;
    uint64_t value = strcmp(access->name, "TPIDRURW") == 0 ? regs->tls_user : regs->tls;
    if (access->write)
        value = rt < COUNT_OF(regs->r) ? regs->r[rt] : 0;
    emit(machine, thread,
         (Event){EVENT_TLS, .access = access->write ? ACCESS_WRITE : ACCESS_READ, .value = value,
                 .text = kernel ? "__kuser_get_tls" : access->name});
}

/* Libraries add variables, so the range is worked out again whenever one has been loaded. */
static void find_variables(Tool *tool, const GuestThread *thread)
{
    TlsTrace *self = tool->data;
    if (!self->locals || !thread_locals_are_current(self->locals)) {
        thread_locals_destroy(self->locals);
        self->locals = thread_locals_create(tool->machine);
    }
    GuestAddr pointer = thread_pointer(tool->machine, thread);
    AddressRange range = {pointer + thread_locals_start(self->locals),
                          pointer + thread_locals_end(self->locals)};
    AddressRange *known = &((ThreadRanges *)tool_thread_state(tool, thread))->variables;
    if (pointer && (known->start != range.start || known->end != range.end)) {
        *known = range;
        watch_all_threads(tool);
    }
}

static void before_instruction(Tool *tool, GuestThread *thread)
{
    Instruction instruction;
    SystemAccess access;
    if (!next_system_access(tool->machine, thread, &instruction, &access))
        return;
    trace_register(tool->machine, thread, &instruction, &access);
    if (reads_thread_pointer(tool->machine, &instruction))
        find_variables(tool, thread);
}

static bool overlaps(AddressRange range, GuestAddr start, uint64_t size)
{
    return start < range.end && range.start < start + size;
}

static bool accessed(Tool *tool, Access access, GuestAddr address, unsigned size)
{
    const GuestThread *thread = machine_current_thread(tool->machine);
    const ThreadRanges *own = tool_thread_state(tool, thread);
    Event event = {EVENT_TLS,          .access = access,          .size = size,
                   .address = address, .value = thread->regs.tls, .text = "thread block"};
    if (overlaps(own->variables, address, size)) {
        const ThreadLocals *locals = ((const TlsTrace *)tool->data)->locals;
        Phrase name = thread_locals_name(locals, address - own->variables.start +
                                                     thread_locals_start(locals));
        event.text = name.text;
        event.value = thread_pointer(tool->machine, thread);
        emit(tool->machine, thread, event);
    } else if (overlaps(own->block, address, size)) {
        emit(tool->machine, thread, event);
    }
    return false;
}

static void thread_block_set(Tool *tool, GuestThread *thread, AddressRange block)
{
    ((ThreadRanges *)tool_thread_state(tool, thread))->block = block;
    watch_all_threads(tool);
}

static void restore(Tool *tool, const void *saved)
{
    (void)saved;
    watch_all_threads(tool);
}

static void stop(Tool *tool)
{
    thread_locals_destroy(((TlsTrace *)tool->data)->locals);
}

const ToolType tls_trace_tool = {
    "trace-tls",
    .data_size = sizeof(TlsTrace),
    .thread_state_size = sizeof(ThreadRanges),
    .events = {.stop = stop,
               .translating = translating,
               .before_instruction = before_instruction,
               .accessed = accessed,
               .thread_block_set = thread_block_set,
               .restore = restore},
};
