/* A crash that follows a return to somewhere other than the caller. */
#include "core/explain/diagnose/explain.h"

#include "core/base/alloc.h"

#include <inttypes.h>

/* Instructions since the return. Later, a crash may well have a cause of its own. */
enum {
    BLAMED_WITHIN = 1000,
    MENTIONED_WITHIN = 100000,
};

static GuestAddr without_thumb_bit(const Machine *machine, GuestAddr address)
{
    return machine->target.arch == ARCH_ARM ? align_down(address, 2) : address;
}

static Finding *explain_mismatch(Machine *machine, const GuestThread *thread,
                                 const MismatchedReturn *mismatch)
{
    Finding *finding = finding_along(machine, thread, FINDING_RETURN_CORRUPTED, &mismatch->chain);
    GuestAddr target = without_thumb_bit(machine, mismatch->target);
    GuestAddr expected = without_thumb_bit(machine, mismatch->expected);
    Content content = symbols_content_at(machine->symbols, mismatch->pc);
    InstructionSet isa =
        machine->target.arch == ARCH_AARCH64 ? ISA_A64
        : content == CONTENT_THUMB || (content != CONTENT_ARM && (mismatch->expected & 1))
            ? ISA_THUMB
            : ISA_ARM;
    finding->has_address = true;
    finding->address = mismatch->target;
    finding->instruction = alloc_string(phrase_instruction(machine, isa, mismatch->pc).text);
    finding_message(finding, "the return address of %s was overwritten: it returned to %s",
                    finding_real_function(finding).text, phrase_hex(mismatch->target).text);
    finding_note(finding, "it should have returned to %s, in %s", phrase_hex(expected).text,
                 phrase_code(machine->symbols, mismatch->chain.count > 1
                                                   ? mismatch->chain.frames[1].pc
                                                   : expected - 1)
                     .text);
    if (mem_region_at(machine->memory, target))
        finding_note(finding, "%s is in %s", phrase_hex(target).text,
                     phrase_mapped(machine, target).text);
    note_if_text(finding, machine->target.arch, mismatch->target);
    return finding;
}

Finding *blame_mismatched_return(Machine *machine, const GuestThread *thread, Finding *crash)
{
    const MismatchedReturn *mismatch = machine_mismatched_return(thread);
    uint64_t since = mismatch
                         ? machine_thread_instructions(machine, thread) - mismatch->instructions
                         : UINT64_MAX;
    if (since > MENTIONED_WITHIN)
        return crash;
    if (since > BLAMED_WITHIN || crash->kind == FINDING_STACK_OVERFLOW) {
        finding_note(crash, "%" PRIu64 " instructions earlier, %s did not return to its caller",
                     since, phrase_code(machine->symbols, mismatch->pc).text);
        return crash;
    }
    Finding *finding = explain_mismatch(machine, thread, mismatch);
    /* AArch64 drops the top byte of an address. */
    if ((crash->pc ^ without_thumb_bit(machine, mismatch->target)) << 8)
        finding_note(finding, "the program ran on from there, until: %s", crash->message);
    finding_free(crash);
    return finding;
}
