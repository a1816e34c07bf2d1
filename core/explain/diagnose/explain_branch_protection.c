/* AArch64's two defences: a pointer that fails authentication, and a missing landing pad. */
#include "core/explain/diagnose/explain.h"

#include "core/base/alloc.h"

static void explain_landing_pad(const FaultContext *context, BranchType type)
{
    Finding *finding = context->finding;
    Symbol symbol;
    bool is_inside = symbols_at(context->machine->symbols, context->fault->pc, &symbol) &&
                     symbol.address != context->fault->pc;
    finding->feature = alloc_string("BTI");
    finding_message(finding, "an indirect %s reached %s%s, which has no landing pad for it",
                    type == BRANCH_CALL ? "call" : "jump", is_inside ? "a place inside " : "",
                    finding_function(finding).text);
    finding_note(finding, "the page is guarded by BTI, so the first instruction must be %s",
                 type == BRANCH_CALL   ? "`bti c` or `paciasp`"
                 : type == BRANCH_JUMP ? "`bti j`"
                                       : "`bti c`, `bti j` or `paciasp`");
    finding_help(finding, "code that is reached through a pointer needs a pad: add it to the "
                          "assembly, or build with `-mbranch-protection=standard`");
}

/* The register that an instruction authenticates, or -1 if it authenticates none. */
static int authenticated_register(uint32_t encoding)
{
    static const struct {
        uint32_t mask, bits;
        int number, field; /* the register, or else where its number lies */
    } forms[] = {
        {0xffffff9f, 0xd503239f, A64_LR, 0}, /* autiasp, autibz */
        {0xfffffbff, 0xd65f0bff, A64_LR, 0}, /* retaa */
        {0xffffffbf, 0xd503219f, 17, 0},     /* autia1716 */
        {0xfffff000, 0xdac11000, 0, 0},      /* autia */
        {0xfffff3e0, 0xdac133e0, 0, 0},      /* autiza */
        {0xffdff81f, 0xd61f081f, 0, 5},      /* braaz, blraaz */
        {0xffdff800, 0xd71f0800, 0, 5},      /* braa, blraa */
        {0xff200400, 0xf8200400, 0, 5},      /* ldraa */
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if ((encoding & forms[i].mask) == forms[i].bits)
            return forms[i].number ?: (int)(encoding >> forms[i].field & 31);
    }
    return -1;
}

static void explain_overwritten_return(const FaultContext *context, GuestAddr found,
                                       GuestAddr expected)
{
    Finding *finding = context->finding;
    finding->kind = FINDING_RETURN_CORRUPTED;
    finding_message(finding,
                    "the return address of %s was overwritten: %s failed pointer authentication",
                    finding_real_function(finding).text, phrase_hex(found).text);
    finding_note(finding, "it should have returned to %s, in %s", phrase_hex(expected).text,
                 phrase_code(context->machine->symbols, expected - 1).text);
    note_if_text(finding, ARCH_AARCH64, found);
}

static void explain_authentication(const FaultContext *context, int number)
{
    Finding *finding = context->finding;
    const Registers *regs = &context->thread->regs;
    GuestAddr pointer = number == 31 ? regs->sp : regs->r[number];
    finding->feature = alloc_string("PAuth");
    finding->has_address = true;
    finding->address = pointer;
    OpenCall call;
    bool is_return =
        number == A64_LR && stack_open_call(machine_thread_stack(context->machine, context->thread),
                                            regs->sp, 0, &call);
    if (is_return && without_signature(pointer) != call.return_address)
        return explain_overwritten_return(context, pointer, call.return_address);

    finding_message(finding, "%s in %s failed pointer authentication: %s",
                    is_return ? "the return address" : "a pointer", finding_function(finding).text,
                    without_signature(pointer) == pointer ? "it has no signature"
                                                          : "its signature does not match");
    finding_note(finding, "the pointer is %s", phrase_hex(pointer).text);
    if (is_return && call.sp != regs->sp)
        finding_note(finding, "SP is %s, but it was %s when the function was called",
                     phrase_hex(regs->sp).text, phrase_hex(call.sp).text);
    finding_help(finding, "a pointer must be authenticated once, unchanged, with the key and the "
                          "modifier that signed it; for a return address the modifier is SP");
}

bool explain_branch_protection(const FaultContext *context, const Instruction *instruction)
{
    if (instruction->isa != ISA_A64)
        return false;
    BranchType missed = registers_branch_type(&context->thread->regs);
    int number = authenticated_register(instruction->encoding);
    if (missed)
        explain_landing_pad(context, missed);
    else if (number >= 0 && cpu_model_has(context->machine->target.cpu, FEATURE_PAUTH))
        explain_authentication(context, number);
    else
        return false;
    return true;
}
