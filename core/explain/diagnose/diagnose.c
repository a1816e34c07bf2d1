/* Starts a finding from a thread's state, and hands it to the explanation for its kind of fault. */
#include "core/explain/diagnose/diagnose.h"

#include "core/arch/disassemble.h"
#include "core/base/containers.h"
#include "core/explain/diagnose/explain.h"
#include "core/memory/fetch.h"

#include <signal.h>

static const struct {
    FindingKind kind;
    int signal;
    bool has_address;
    void (*explain)(const FaultContext *context);
} fault_kinds[] = {
    [FAULT_UNMAPPED] = {FINDING_UNMAPPED_READ, SIGSEGV, true, explain_unmapped},
    [FAULT_PROTECTION] = {FINDING_PROTECTION, SIGSEGV, true, explain_protection},
    [FAULT_PAST_FILE_END] = {FINDING_UNMAPPED_READ, SIGBUS, true, explain_past_file_end},
    [FAULT_UNALIGNED] = {FINDING_UNALIGNED_ACCESS, SIGBUS, true, explain_unaligned},
    [FAULT_SP_ALIGNMENT] = {FINDING_SP_ALIGNMENT, SIGBUS, true, explain_sp_alignment},
    [FAULT_STACK_OVERFLOW] = {FINDING_STACK_OVERFLOW, SIGSEGV, true, explain_overflow},
    [FAULT_UNDEFINED] = {FINDING_UNDEFINED_INSTRUCTION, SIGILL, false, explain_undefined},
    [FAULT_BREAKPOINT] = {FINDING_UNDEFINED_INSTRUCTION, SIGTRAP, false, explain_undefined},
};

int fault_signal(const Fault *fault)
{
    return fault_kinds[fault->kind].signal;
}

FindingKind fault_finding_kind(const Fault *fault)
{
    FindingKind kind = fault_kinds[fault->kind].kind;
    if (kind != FINDING_UNMAPPED_READ || fault->access == ACCESS_READ)
        return kind;
    return fault->access == ACCESS_FETCH ? FINDING_UNMAPPED_FETCH : FINDING_UNMAPPED_WRITE;
}

Finding *finding_along(Machine *machine, const GuestThread *thread, FindingKind kind,
                       const CallChain *chain)
{
    if (machine->options.before_diagnosis)
        machine->options.before_diagnosis();
    Finding *finding = finding_create(kind);
    finding->thread = thread->id;
    finding->instructions = machine->instructions;
    finding->pc = chain->count ? chain->frames[0].pc : thread->regs.pc;
    const char *overwritten = symbols_overwritten_file(machine->symbols);
    if (overwritten)
        finding_note(finding,
                     "%s was written to during the run, which changes the code and data that "
                     "were loaded from it",
                     overwritten);
    finding->backtrace = backtrace_from_chain(machine->symbols, chain);
    return finding;
}

Phrase finding_function(const Finding *finding)
{
    const BacktraceFrame *frames = finding->backtrace.frames;
    return frames ? phrase_function(frames) : phrase_hex(finding->pc);
}

Phrase finding_real_function(const Finding *finding)
{
    const BacktraceFrame *frame = backtrace_real_frame(&finding->backtrace);
    return frame ? phrase_function(frame) : phrase_hex(finding->pc);
}

bool fetch_thread_instruction(const FaultContext *context, GuestAddr pc, Instruction *instruction)
{
    InstructionSet isa = registers_isa(&context->thread->regs, context->machine->target.arch);
    return instruction_fetch(context->machine->memory, isa, pc, instruction);
}

void finding_take_fault(const FaultContext *context)
{
    Finding *finding = context->finding;
    const Fault *fault = context->fault;
    finding->has_address = fault_kinds[fault->kind].has_address;
    finding->address = fault->address;
    Instruction instruction;
    bool fetch_failed = finding->has_address && fault->access == ACCESS_FETCH;
    if (!fetch_failed && fetch_thread_instruction(context, fault->pc, &instruction))
        finding->instruction = alloc_string(disassemble(&instruction).text);
}

Finding *diagnose_fault_along(Machine *machine, const GuestThread *thread, const Fault *fault,
                              const CallChain *chain)
{
    FaultContext context = {machine, thread, fault,
                            finding_along(machine, thread, fault_finding_kind(fault), chain)};
    finding_take_fault(&context);
    fault_kinds[fault->kind].explain(&context);
    return context.finding;
}

/* Making a chain reads symbols, so files that have become shorter must be noticed first. */
static CallChain call_chain_now(Machine *machine, const GuestThread *thread)
{
    (void)symbols_overwritten_file(machine->symbols);
    return machine_call_chain(machine, thread);
}

Finding *diagnose_fault(Machine *machine, const GuestThread *thread, const Fault *fault)
{
    CallChain chain = call_chain_now(machine, thread);
    if (chain.count)
        chain.frames[0].pc = fault->pc;
    if (chain.count && fault->kind == FAULT_STACK_OVERFLOW)
        size_overflowing_chain(machine, thread, fault, &chain);
    Finding *finding = diagnose_fault_along(machine, thread, fault, &chain);
    free(chain.frames);
    finding = blame_mismatched_return(machine, thread, finding);
    finding->consequence = follows_overflow(machine, thread, finding);
    return finding;
}

static Finding *finding_here(Machine *machine, const GuestThread *thread, FindingKind kind)
{
    if (!thread)
        return finding_create(kind);
    CallChain chain = call_chain_now(machine, thread);
    Finding *finding = finding_along(machine, thread, kind, &chain);
    free(chain.frames);
    return finding;
}

Finding *diagnose_here(Machine *machine, const GuestThread *thread, FindingKind kind,
                       const char *format, ...)
{
    Finding *finding = finding_here(machine, thread, kind);
    va_list arguments;
    va_start(arguments, format);
    finding_vmessage(finding, format, arguments);
    va_end(arguments);
    return finding;
}

Finding *diagnose_abort(Machine *machine, const GuestThread *thread, const char *format, ...)
{
    Finding *finding = finding_here(machine, thread, FINDING_ABORT);
    va_list arguments;
    va_start(arguments, format);
    finding_vmessage(finding, format, arguments);
    va_end(arguments);
    explain_abort(machine, finding);
    return finding;
}

void findings_add(Machine *machine, Finding *finding)
{
    findings_record(machine->findings, machine->options.policy, finding);
}

bool findings_repeat(Machine *machine, FindingKind kind, GuestAddr pc)
{
    return findings_count_repeat(machine->findings, kind, pc);
}

void findings_unimplemented(Machine *machine, const GuestThread *thread, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    if (!findings_count_repeated_text(machine->findings, FINDING_UNIMPLEMENTED, text))
        findings_add(machine, diagnose_here(machine, thread, FINDING_UNIMPLEMENTED, "%s", text));
    free(text);
}
