/*
 * Remembers what only this kernel's page size or address bits refused, and reports it on failure.
 */
#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/memory/memory.h"

#include <inttypes.h>

static void remember(Call *call, RefusalReason reason, uint64_t value)
{
    Refusal *refusal = &call->process->space.refusal;
    const GuestThread *thread = call->thread->task->thread;
    const Stack *stack = machine_thread_stack(call->process->machine, thread);
    OpenCall wrapper;
    const bool has_caller = stack && stack_open_call(stack, thread->regs.sp, 0, &wrapper);
    const GuestAddr caller = has_caller ? align_down(wrapper.return_address, 2) - 2 : call->pc;
    *refusal = (Refusal){call->row->name, reason, value, caller, thread->id, refusal->count + 1};
}

bool is_page_aligned(Call *call, uint64_t value, RefusalReason reason)
{
    const bool is_aligned = value % page_size(call->process) == 0;
    if (!is_aligned && value % GUEST_PAGE_SIZE == 0)
        remember(call, reason, value);
    return is_aligned;
}

void refusals_note_range(Call *call, GuestAddr start, uint64_t size, RefusalReason reason)
{
    const GuestAddr widest = 1ULL << ADDRESS_BITS_AARCH64, end = call->process->space.end;
    if (!is_aarch64(call->process) || end == widest || start >= widest || size > widest - start)
        return;
    /* The widest kernel has room for half of its addresses in one piece. */
    if (reason == REFUSED_SIZE ? size < widest / 2 : start + size > end)
        remember(call, reason, reason == REFUSED_SIZE ? size : start);
}

static bool is_about_pages(const Refusal *refusal)
{
    return refusal->reason == REFUSED_ADDRESS || refusal->reason == REFUSED_OFFSET;
}

static Phrase phrase_refusal(const Process *process, const Refusal *refusal)
{
    const Target *target = &process->machine->target;
    const Phrase value = phrase_hex(refusal->value);
    if (is_about_pages(refusal))
        return phrase("%s refused the %s %s, which is not a multiple of the page size, %u KiB",
                      refusal->call, refusal->reason == REFUSED_OFFSET ? "offset" : "address",
                      value.text, target->page_size >> 10);
    if (refusal->reason == REFUSED_SIZE)
        return phrase("%s found no room for %" PRIu64 " bytes within the kernel's %u address bits",
                      refusal->call, refusal->value, target->address_bits);
    return phrase("%s %s %s, which is beyond the kernel's %u address bits", refusal->call,
                  refusal->reason == REFUSED_HIGH_HINT ? "ignored the hint" : "refused the address",
                  value.text, target->address_bits);
}

static void describe_refusal(const Process *process, Finding *finding)
{
    const Refusal *refusal = &process->space.refusal;
    finding_note(finding, "that call came from %s",
                 phrase_code(process->machine->symbols, refusal->caller).text);
    if (refusal->count > 1)
        finding_note(finding, "it was the last of %" PRIu64 " such requests", refusal->count);
    if (!finding->help && is_about_pages(refusal))
        finding_help(finding, "ask sysconf(_SC_PAGESIZE) for the page size; `--page-size 4K` shows "
                              "whether this is why the program failed");
    else if (!finding->help)
        finding_help(finding,
                     "let the kernel choose the address; `--address-bits 48` shows whether "
                     "this is why the program failed");
}

/* A program that keeps other data in the upper bits of its pointers assumes one of these widths. */
static void note_lost_bits(const Process *process, Finding *crash)
{
    static const unsigned widths[] = {47, 39};
    const unsigned bits = process->machine->target.address_bits;
    if (!crash->has_address || mem_region_at(process->memory, crash->address))
        return;
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const uint64_t step = 1ULL << widths[i];
        /* An address that is small already could be a null pointer's. */
        if (widths[i] >= bits || crash->address >= step || crash->address >> ADDRESS_BITS_ARM == 0)
            continue;
        for (GuestAddr whole = crash->address + step; whole < process->space.end; whole += step) {
            if (!mem_accessible(process->memory, whole, 1, ACCESS_READ))
                continue;
            finding_note(
                crash,
                "the address is the low %u bits of %s, in %s; this kernel has %u address bits",
                widths[i], phrase_hex(whole).text, phrase_mapped(process->machine, whole).text,
                bits);
            return;
        }
    }
}

void refusals_report(Process *process)
{
    Machine *machine = process->machine;
    const Refusal *refusal = &process->space.refusal;
    Finding *const *findings = findings_list(machine->findings);
    const bool crashed = machine->outcome.kind == OUTCOME_CRASH && arrlenu(findings) &&
                         arrlast(findings)->severity == SEVERITY_ERROR;
    if (crashed)
        note_lost_bits(process, arrlast(findings));
    if (!refusal->call || (machine->outcome.kind == OUTCOME_EXIT && !machine->outcome.code))
        return;
    Finding *finding = crashed ? arrlast(findings) : finding_create(FINDING_REFUSED_MAPPING);
    if (crashed)
        finding_note(finding, "earlier, %s", phrase_refusal(process, refusal).text);
    else
        finding_message(finding, "the program failed after %s",
                        phrase_refusal(process, refusal).text);
    describe_refusal(process, finding);
    if (crashed)
        return;
    finding->thread = refusal->thread;
    findings_add(machine, finding);
}
