/*
 * Faults that the guest handles. One that it survives is no error. One that it dies of, as
 * Rust's and Go's runtimes do after their own message, is explained from where it happened.
 */
#include "hle/linux/base/syscall.h"
#include "hle/linux/signals/signals.h"

#include <stdlib.h>

enum {
    /*
     * A place that faults more often than this is a barrier or a probe, and not worth explaining.
     */
    ROUTINE_FAULTS = 8,
    /* How long a runtime may take to die of a fault that it has turned into a call. */
    PANIC_INSTRUCTIONS = 20 * 1000 * 1000,
    PANIC_SEARCH_BYTES = 256,
};

static siginfo_t describe(Thread *thread, const Fault *fault)
{
    Process *process = thread->process;
    siginfo_t info = {.si_signo = fault_signal(fault)};
    GuestAddr address = fault->address;
    switch (fault->kind) {
    case FAULT_STACK_OVERFLOW: {
        const StackSpec *stack =
            stack_spec(machine_thread_stack(process->machine, thread->task->thread));
        address = stack->top - stack->size - process->word_size;
        const Region *guard = mem_region_at(process->memory, address);
        info.si_code =
            guard && guard->kind != REGION_GUARD && !guard->permissions ? SEGV_ACCERR : SEGV_MAPERR;
        break;
    }
    case FAULT_UNMAPPED:
        info.si_code = SEGV_MAPERR;
        break;
    case FAULT_PROTECTION:
        info.si_code = SEGV_ACCERR;
        break;
    case FAULT_PAST_FILE_END:
        info.si_code = BUS_ADRERR;
        break;
    case FAULT_UNALIGNED:
    case FAULT_SP_ALIGNMENT:
        info.si_code = BUS_ADRALN;
        break;
    case FAULT_UNDEFINED:
    case FAULT_BREAKPOINT:
        info.si_code = fault->kind == FAULT_UNDEFINED ? ILL_ILLOPC : TRAP_BRKPT;
        address = fault->pc;
        break;
    }
    info.si_addr = (void *)(uintptr_t)address;
    return info;
}

static bool is_routine(Process *process, GuestAddr pc)
{
    __typeof__(&process->handled_places[0]) place =
        &process->handled_places[pc / 2 % HANDLED_PLACES];
    if (place->pc != pc)
        place->count = 0;
    place->pc = pc;
    place->count += place->count <= ROUTINE_FAULTS;
    return place->count > ROUTINE_FAULTS;
}

static bool handler_is_running(Thread *thread)
{
    CallChain chain = machine_call_chain(thread->process->machine, thread->task->thread);
    bool found = false;
    for (size_t i = 0; i < chain.count && !found; i++)
        found = chain.frames[i].interrupted && chain.frames[i].pc == thread->fault.pc;
    free(chain.frames);
    return found;
}

/*
 * The call that the handler made up was recent, nothing has run over the return address that it
 * saved, and the program has said something on stderr since.
 */
static bool panic_is_running(Thread *thread)
{
    Process *process = thread->process;
    const HandledFault *fault = &thread->fault;
    if (process->machine->instructions - fault->raised_at > PANIC_INSTRUCTIONS ||
        process->last_stderr_write < fault->raised_at)
        return false;
    for (unsigned below = 0; below < PANIC_SEARCH_BYTES; below += process->word_size) {
        uint64_t word;
        if (read_word(process, fault->sp - below, &word) && word == fault->pc)
            return true;
    }
    return false;
}

static bool is_unsurvived(Thread *thread)
{
    const HandledFault *fault = &thread->fault;
    if (!fault->finding)
        return false;
    if (fault->raised_again)
        return thread->regs->pc == fault->pc;
    return fault->raised_at ? panic_is_running(thread) : handler_is_running(thread);
}

void fault_forget(Thread *thread)
{
    if (thread->fault.finding)
        finding_free(thread->fault.finding);
    thread->fault = (HandledFault){0};
}

bool fault_report_unsurvived(Thread *thread)
{
    if (!is_unsurvived(thread))
        return false;
    Machine *machine = thread->process->machine;
    finding_note(thread->fault.finding,
                 "the program's signal handler ran, and the program then died");
    findings_add(machine, thread->fault.finding);
    findings_keep_latest(machine->findings);
    thread->fault = (HandledFault){0};
    return true;
}

void fault_handler_returned(Thread *thread, GuestAddr frame)
{
    HandledFault *fault = &thread->fault;
    if (!fault->finding || fault->raised_at || fault->frame != frame)
        return;
    const Registers *regs = thread->regs;
    if (regs->pc != fault->pc && regs->r[arch_link_register(thread->process->arch)] == fault->pc)
        fault->raised_at = thread->process->machine->instructions;
    else if (!(thread->pending.set & (FAULT_SIGNALS | SIGNAL_BIT(SIGABRT))))
        fault_forget(thread);
    else
        fault->raised_again = true;
}

/*
 * OpenSSL, Crypto++ and others try an instruction under a SIGILL handler to learn whether the core
 * has it. The handlers of Go, Java, Python and test frameworks report crashes, and serve SIGSEGV
 * too.
 */
static bool is_probing(const Thread *thread)
{
    const Process *process = thread->process;
    return signal_is_handled(process, SIGILL) && !(thread->blocked & SIGNAL_BIT(SIGILL)) &&
           process->actions[SIGILL].handler != process->actions[SIGSEGV].handler;
}

bool fault_offer(Thread *thread, const Fault *fault)
{
    Process *process = thread->process;
    if (!process->run->options->cpu && !is_probing(thread) &&
        enable_missing_features(process->machine, thread->task->thread, fault))
        return true;
    const siginfo_t info = describe(thread, fault);
    if (!signal_is_handled(process, info.si_signo) || (thread->blocked & SIGNAL_BIT(info.si_signo)))
        return false;
    /* A fault in the handler of another is a consequence. */
    if (thread->fault.raised_at || thread->fault.raised_again || !is_unsurvived(thread)) {
        fault_forget(thread);
        thread->fault = (HandledFault){.pc = fault->pc, .sp = thread->regs->sp};
        if (!is_routine(process, fault->pc))
            thread->fault.finding = diagnose_fault(process->machine, thread->task->thread, fault);
    }
    trace_signal(thread, &info);
    signal_enter_handler(thread, &info, fault);
    return true;
}
