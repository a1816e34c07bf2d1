/*
 * Finds flushes among the instructions, and reports stale code as it is about to run. The engine
 * translates code again whenever it changes, so only then does it need a look.
 */
#include "core/tools/stale_code/stale_code.h"

#include "core/arch/classify.h"
#include "core/arch/disassemble.h"
#include "core/base/containers.h"
#include "core/engine/inline_tests.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"
#include "core/tools/stale_code/pages.h"

typedef struct DeferredFinding {
    GuestAddr key; /* of the instruction */
    Finding *value;
} DeferredFinding;

typedef struct StaleCodeCheck {
    CodePages pages;
    /* A runtime may patch code while its other threads run it, if it goes on to flush it. */
    DeferredFinding *deferred; /* an stb_ds map */
} StaleCodeCheck;

static unsigned line_size(const Machine *machine)
{
    const bool is_recent =
        machine->target.arch == ARCH_AARCH64 || cpu_model_has(machine->target.cpu, FEATURE_V7);
    return is_recent ? 2 * SMALLEST_LINE : SMALLEST_LINE;
}

static bool is_ic_ivau(const Instruction *instruction)
{
    return instruction->isa == ISA_A64 && (instruction->encoding & ~31U) == 0xd50b7520;
}

/*
 * A write to coprocessor 15's register c7, other than a barrier. Only the kernel's mode allows it.
 */
static bool is_cache_operation(const Instruction *instruction)
{
    const uint32_t encoding = instruction->encoding;
    return instruction->isa == ISA_ARM && (encoding & 0x0fff0f90) == 0x0e070f10;
}

static bool is_flush_call(const Machine *machine, const Instruction *instruction)
{
    return machine->target.arch == ARCH_ARM &&
           encoding_is_svc(instruction->isa, instruction->encoding);
}

static CacheFlush flush_by(Machine *machine, const Instruction *instruction, const Registers *regs)
{
    const uint32_t encoding = instruction->encoding;
    if (is_flush_call(machine, instruction))
        return machine->target.platform->cache_flush_of_call(
            machine->memory, regs, encoding_svc_number(instruction->isa, encoding));
    if (is_ic_ivau(instruction)) {
        /* CTR_EL0 tells the program that the data cache needs no cleaning. */
        const GuestAddr address = without_tag(regs->r[(encoding & 31) % COUNT_OF(regs->r)]);
        return (CacheFlush){{address, address + 1}, true, true};
    }
    if (!is_cache_operation(instruction))
        return (CacheFlush){0};
    const unsigned data_caches = 1 << 7 | 1 << 10 | 1 << 11 | 1 << 14 | 1 << 15;
    const unsigned stale_codes = 1 << 5 | 1 << 7 | 1 << 15;
    const unsigned which = bits_of(encoding, 3, 0);
    const GuestAddr address = regs->r[bits_of(encoding, 15, 12)];
    const bool is_by_address = bits_of(encoding, 7, 5) == 1;
    return (CacheFlush){is_by_address ? (AddressRange){address, address + 1}
                                      : (AddressRange){0, UINT32_MAX},
                        data_caches >> which & 1, stale_codes >> which & 1};
}

static void apply_flush(Tool *tool, CacheFlush flush)
{
    StaleCodeCheck *self = tool->data;
    if (flush.range.end <= flush.range.start)
        return;
    const unsigned line = line_size(tool->machine);
    flush.range =
        (AddressRange){align_down(flush.range.start, line), align_up(flush.range.end, line)};
    code_pages_flush(&self->pages, &flush);
    const GuestAddr start = code_pages_key(&self->pages, flush.range.start);
    for (size_t i = hmlenu(self->deferred); i-- > 0;) {
        const DeferredFinding deferred = self->deferred[i];
        if (deferred.key - start >= flush.range.end - flush.range.start)
            continue;
        finding_free(deferred.value);
        (void)hmdel(self->deferred, deferred.key);
    }
}

static Finding *describe(Tool *tool, const GuestThread *thread, const Instruction *instruction,
                         const StaleCode *stale)
{
    static const char *const omissions[] = {
        [CODE_IS_FLUSHED_BY_KERNEL] = "though the program has not flushed it",
        [CODE_IS_UNFLUSHED] = "before it has been flushed from the caches",
        [CODE_IS_UNCLEANED] = "before it has been flushed from the data cache",
        [CODE_IS_NOT_INVALIDATED] = "before the instruction cache has been invalidated",
    };
    Machine *machine = tool->machine;
    const CallSites *sites = &((StaleCodeCheck *)tool->data)->pages.sites;
    const bool is_harmless = stale->staleness == CODE_IS_FLUSHED_BY_KERNEL;
    Finding *finding = diagnose_here(machine, thread, FINDING_STALE_CACHE, "%s", "");
    Phrase author = phrase("the program");
    if (stale->writer) {
        call_site_add_step(sites, finding, stale->writer, stale->written_after,
                           is_harmless ? "its page was first written" : "it was written", false);
        const BacktraceFrame *frame = backtrace_blamed_frame(&finding->origin->backtrace, false);
        author = frame ? phrase_frame(frame) : author;
    }
    finding_message(finding, "code that %s wrote runs %s", author.text,
                    omissions[stale->staleness]);
    finding->address = instruction->address;
    finding->has_address = true;
    finding->instruction = alloc_string(disassemble(instruction).text);
    if (is_harmless) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding,
                     "%s flushes a page when it first becomes executable, so this works until the "
                     "page is written again",
                     machine->target.platform->title);
    } else if (stale->former.size) {
        finding_note(finding, "a real core may run what was there before, which is `%s`",
                     disassemble(&stale->former).text);
    }
    finding_help(finding, "after writing code, call %s",
                 machine->target.platform->how_to_flush_code);
    return finding;
}

static void report(Tool *tool, const GuestThread *thread, const Instruction *instruction,
                   const StaleCode *stale)
{
    StaleCodeCheck *self = tool->data;
    const GuestAddr key = code_pages_key(&self->pages, instruction->address);
    const bool is_by_other_thread =
        stale->writer && call_site_thread(&self->pages.sites, stale->writer) != thread->id &&
        stale->staleness != CODE_IS_FLUSHED_BY_KERNEL;
    if (is_by_other_thread) {
        if (hmlenu(self->deferred) < MAX_FINDINGS_ALIKE && hmgeti(self->deferred, key) < 0)
            hmput(self->deferred, key, describe(tool, thread, instruction, stale));
        return;
    }
    findings_add(tool->machine, describe(tool, thread, instruction, stale));
    /* The rest of the page would only say the same again. */
    const GuestAddr page = align_down(instruction->address, GUEST_PAGE_SIZE);
    code_pages_flush(&self->pages, &(CacheFlush){{page, page + GUEST_PAGE_SIZE}, true, true});
}

static bool may_flush(const Machine *machine, const Instruction *instruction)
{
    return is_ic_ivau(instruction) || is_cache_operation(instruction) ||
           is_flush_call(machine, instruction);
}

static void before_instruction(Tool *tool, GuestThread *thread)
{
    StaleCodeCheck *self = tool->data;
    Machine *machine = tool->machine;
    const Registers *regs = &thread->regs;
    Instruction instruction;
    if (!instruction_fetch(machine->memory, registers_isa(regs, machine->target.arch), regs->pc,
                           &instruction))
        return;
    const StaleCode stale = code_pages_fetch(&self->pages, &instruction);
    if (stale.staleness)
        report(tool, thread, &instruction, &stale);
    else if (!may_flush(machine, &instruction))
        machine_retranslate(machine, regs->pc);
    if (instruction_condition_holds(&instruction, regs->status))
        apply_flush(tool, flush_by(machine, &instruction, regs));
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    CodePages *pages = &((StaleCodeCheck *)tool->data)->pages;
    probes_on_write_to_page(probes, pages->filter, code_pages_before_write, pages);
    if (code_pages_fetch(pages, instruction).staleness || may_flush(tool->machine, instruction))
        tool_probe_instruction(tool, probes);
}

static void memory_changed(Tool *tool, const MemoryChange *change)
{
    code_pages_memory_changed(&((StaleCodeCheck *)tool->data)->pages, change);
}

static void finished(Tool *tool)
{
    StaleCodeCheck *self = tool->data;
    for (size_t i = 0; i < hmlenu(self->deferred); i++)
        findings_add(tool->machine, self->deferred[i].value);
    hmfree(self->deferred);
}

static void drop_deferred(Tool *tool)
{
    StaleCodeCheck *self = tool->data;
    for (size_t i = 0; i < hmlenu(self->deferred); i++)
        finding_free(self->deferred[i].value);
    hmfree(self->deferred);
}

static void restore(Tool *tool, const void *saved)
{
    (void)saved;
    drop_deferred(tool);
    code_pages_start_afresh(&((StaleCodeCheck *)tool->data)->pages);
}

static void start(Tool *tool)
{
    code_pages_create(&((StaleCodeCheck *)tool->data)->pages, tool->machine);
}

static void stop(Tool *tool)
{
    drop_deferred(tool);
    code_pages_destroy(&((StaleCodeCheck *)tool->data)->pages);
}

const ToolType stale_code_tool = {
    "stale-code",
    .data_size = sizeof(StaleCodeCheck),
    .events = {.start = start,
               .stop = stop,
               .translating = translating,
               .before_instruction = before_instruction,
               .memory_changed = memory_changed,
               .forked = drop_deferred,
               .restore = restore,
               .finished = finished},
};
