/* Accesses that the core refuses, or gets wrong, because of their alignment. */
#include "core/explain/diagnose/explain.h"

#include <inttypes.h>

#define COPY_IT "copy the bytes with `memcpy`, or give the type `packed` or the data more alignment"

static const char *const form_names[] = {
    [FORM_SINGLE] = "access",
    [FORM_MULTIPLE] = "multi-word access",
    [FORM_VECTOR] = "floating-point or vector access",
    [FORM_ATOMIC] = "atomic access",
};

static void describe_access(const FaultContext *context)
{
    Finding *finding = context->finding;
    const Fault *fault = context->fault;
    finding_message(finding, "unaligned %s in %s", form_names[fault->form],
                    finding_function(finding).text);
    finding_note(
        finding, "it %s %s, in %s%s", fault->access == ACCESS_WRITE ? "writes to" : "reads from",
        phrase_hex(fault->address).text, phrase_mapped(context->machine, fault->address).text,
        fault->alignment ? phrase(", and needs a multiple of %u", fault->alignment).text : "");
    finding_help(finding, fault->form == FORM_ATOMIC
                              ? "an atomic object must keep its natural alignment: take it out of "
                                "the packed structure or byte buffer"
                              : COPY_IT);
}

void explain_unaligned(const FaultContext *context)
{
    const Target *target = &context->machine->target;
    if (context->fault->access == ACCESS_FETCH) {
        explain_fetch(
            context, phrase("unaligned address %s", phrase_hex(context->fault->address).text).text);
        note_if_text(context->finding, target->arch, context->fault->address);
        return;
    }
    describe_access(context);
    finding_note(context->finding, "%s refuses it, and %s", phrase_core(target->cpu).text,
                 target->platform->unaligned_consequence);
}

static void explain_dropped_bits(const FaultContext *context)
{
    Finding *finding = context->finding;
    const Fault *fault = context->fault;
    GuestMemory *memory = context->machine->memory;
    GuestAddr aligned = align_down(fault->address, fault->alignment ? fault->alignment : 1);
    uint32_t meant = 0;
    uint32_t word = 0;
    if (fault->access == ACCESS_READ && fault->form == FORM_SINGLE && fault->size == sizeof word &&
        mem_peek(memory, fault->address, &meant, sizeof meant) &&
        mem_peek(memory, aligned, &word, sizeof word)) {
        unsigned rotation = 8 * (fault->address % sizeof word);
        uint32_t rotated = (uint32_t)(((uint64_t)word << 32 | word) >> rotation);
        finding_message(finding, "unaligned load in %s gives the rotated word %s, %s",
                        finding_function(finding).text, phrase_hex(rotated).text,
                        rotated == meant ? "which is right only by chance"
                                         : phrase("not %s", phrase_hex(meant).text).text);
    } else {
        finding_message(finding, "%s goes to %s instead", finding->message,
                        phrase_hex(aligned).text);
    }
    finding_note(finding,
                 "%s ignores the low bits of the address, so the program runs on with wrong data",
                 phrase_core(context->machine->target.cpu).text);
}

Finding *diagnose_survived_unaligned(Machine *machine, const GuestThread *thread,
                                     const Fault *fault, bool drops_low_bits)
{
    FaultContext context = {machine, thread, fault,
                            diagnose_here(machine, thread, FINDING_UNALIGNED_ACCESS, "%s", "")};
    context.finding->severity = SEVERITY_WARNING;
    finding_take_fault(&context);
    describe_access(&context);
    if (drops_low_bits) {
        explain_dropped_bits(&context);
    } else {
        finding_message(context.finding, "%s works only because %s fixes it up",
                        context.finding->message, machine->target.platform->title);
        finding_note(context.finding,
                     "each one traps to the kernel, which is slow; on a 3DS it is a crash");
    }
    return context.finding;
}

void explain_sp_alignment(const FaultContext *context)
{
    Finding *finding = context->finding;
    GuestAddr sp = context->thread->regs.sp;
    GuestAddr culprit = machine_sp_misaligned_at(context->thread);
    finding_message(finding, "SP is %s off its 16-byte alignment when %s uses it",
                    phrase_bytes(sp % 16).text, finding_function(finding).text);
    finding_note(finding, "SP is %s, and AArch64 checks it at every access through it",
                 phrase_hex(sp).text);
    if (culprit)
        finding_note(finding, "it was misaligned in %s, at %s: %s",
                     phrase_code(context->machine->symbols, culprit).text, phrase_hex(culprit).text,
                     phrase_instruction(context->machine, ISA_A64, culprit).text);
    finding_help(finding, "move SP by multiples of 16, even to save one register");
}
