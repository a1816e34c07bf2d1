/* Accesses to memory that is not there, or that forbids them. */
#include "core/explain/diagnose/explain.h"

#include "core/base/containers.h"

#include <ctype.h>
#include <inttypes.h>

/* "write of 4 bytes to". */
static Phrase phrase_access(const Fault *fault)
{
    bool write = fault->access == ACCESS_WRITE;
    if (!fault->size)
        return phrase("%s", write ? "write to" : "read from");
    return phrase(write ? "write of %s to" : "read of %s from", phrase_bytes(fault->size).text);
}

/* Text in a pointer is worth seeing, though only the pointer's origin can say how it got there. */
void note_if_text(Finding *finding, Arch arch, GuestAddr address)
{
    char text[9] = "";
    /* AArch64 ignores the top byte of a data address. */
    unsigned length = arch == ARCH_AARCH64 && address >> 56 == 0 ? 7 : arch_word_size(arch);
    for (unsigned i = 0; i < length; i++) {
        text[i] = (char)(address >> (8 * i));
        if (!isalnum((unsigned char)text[i]) && text[i] != ' ')
            return;
    }
    finding_note(finding, "as text, %s is \"%s\"", phrase_hex(address).text, text);
}

static void note_operands(const FaultContext *context)
{
    const Fault *fault = context->fault;
    if (fault->access == ACCESS_WRITE && fault->size)
        finding_note(context->finding, "the address is %s and the value 0x%" PRIx64,
                     phrase_hex(fault->address).text, fault->value);
    else
        finding_note(context->finding, "the address is %s", phrase_hex(fault->address).text);
}

/* It was a call if LR still points just past the innermost one. */
void explain_fetch(const FaultContext *context, const char *target)
{
    Finding *finding = context->finding;
    const BacktraceFrame *frames = finding->backtrace.frames;
    if (arrlenu(frames) < 2) {
        finding_message(finding, "jump to %s", target);
        return;
    }
    size_t caller = 1;
    while (frames[caller - 1].place.inlined && caller + 1 < arrlenu(frames))
        caller++;
    const Registers *regs = &context->thread->regs;
    uint64_t after_call =
        regs->r[arch_link_register(context->machine->target.arch)] - frames[caller].pc;
    bool just_called = after_call <= 5 && frames[caller - 1].total_bytes == 0;
    finding_message(finding, just_called ? "call to %s from %s" : "jump to %s, in a call from %s",
                    target, phrase_function(&frames[caller]).text);
}

static void note_if_at_sp(const FaultContext *context)
{
    GuestAddr sp = context->thread->regs.sp;
    GuestAddr address = context->fault->address;
    if (max_u64(sp, address) - min_u64(sp, address) < GUEST_PAGE_SIZE &&
        !mem_accessible(context->machine->memory, sp - 2 * sizeof(uint64_t), 1, ACCESS_WRITE))
        finding_note(context->finding, "SP is %s, and the memory just below it cannot be written",
                     phrase_hex(sp).text);
}

void explain_unmapped(const FaultContext *context)
{
    Finding *finding = context->finding;
    const Fault *fault = context->fault;
    Arch arch = context->machine->target.arch;
    bool null = address_is_near_null(arch, fault->address);
    Phrase near;
    bool placed = phrase_unmapped(context->machine, context->thread, fault->address, &near);
    Phrase target = null ? near : phrase("unmapped address %s", phrase_hex(fault->address).text);

    if (fault->access == ACCESS_FETCH) {
        explain_fetch(context, target.text);
    } else {
        finding_message(finding, "%s %s in %s%s%s", phrase_access(fault).text, target.text,
                        finding_function(finding).text, placed && !null ? ", " : "",
                        placed && !null ? near.text : "");
        if (null || fault->access == ACCESS_WRITE)
            note_operands(context);
        note_if_at_sp(context);
        note_how_execution_arrived(context);
    }
    if (!placed)
        note_if_text(finding, arch, fault->address);
}

void explain_protection(const FaultContext *context)
{
    Finding *finding = context->finding;
    const Fault *fault = context->fault;
    const Region *region = mem_region_at(context->machine->memory, fault->address);
    Phrase target = phrase_mapped(context->machine, fault->address);
    if (fault->access == ACCESS_FETCH) {
        explain_fetch(context, phrase("%s, which is not executable,", target.text).text);
        if (region && region->kind == REGION_ANONYMOUS)
            finding_help(finding, "code that a program generates must first be made executable");
        return;
    }
    bool readable = region && region->permissions != PERM_NONE;
    finding_message(finding, "%s %s, which is %s, in %s", phrase_access(fault).text, target.text,
                    readable ? "read-only" : "closed to all access",
                    finding_function(finding).text);
    note_operands(context);
    note_if_at_sp(context);
    note_how_execution_arrived(context);
    if (readable && region->kind == REGION_IMAGE && fault->address >= GUEST_PAGE_SIZE)
        finding_help(finding, "string literals and `const` objects cannot change; copy it first");
}

void explain_past_file_end(const FaultContext *context)
{
    Finding *finding = context->finding;
    finding_message(finding, "%s %s, past the end of the file, in %s",
                    phrase_access(context->fault).text,
                    phrase_mapped(context->machine, context->fault->address).text,
                    finding_function(finding).text);
    note_operands(context);
    finding_help(finding, "the file is shorter than its mapping; extend it with `ftruncate` first");
}
