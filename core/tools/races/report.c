/* Words the findings `data-race` and `lock-order`. */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"

#include <inttypes.h>

static Phrase phrase_site(const Races *races, SiteId site)
{
    Backtrace backtrace = sites_backtrace(races, site);
    const Phrase text = phrase_frame(&backtrace.frames[backtrace_own_row(&backtrace)]);
    backtrace_free(&backtrace);
    return text;
}

static Phrase phrase_thread(uint32_t thread)
{
    return thread ? phrase("thread %u", thread) : phrase("an earlier thread");
}

static Phrase phrase_variable(const Races *races, GuestAddr address, const char *noun)
{
    Symbol symbol;
    if (address >= KERNEL_OBJECTS)
        return phrase("a mutex of the kernel's");
    return symbols_at(races->machine->symbols, address, &symbol)
               ? phrase_mapped(races->machine, address)
               : phrase("%s at %s", noun, phrase_hex(address).text);
}

static Phrase phrase_memory(const Races *races, const Conflict *conflict)
{
    const HeapBlock *block = &conflict->block;
    if (conflict->address >= DESCRIPTORS)
        return phrase("descriptor %" PRIu64, (conflict->address - DESCRIPTORS) / GRANULE);
    if (conflict->stack_owner)
        return phrase("a variable on the stack of thread %u", conflict->stack_owner);
    if (block->exists)
        return phrase("byte %" PRIu64 " of a heap block of %s", conflict->address - block->address,
                      phrase_bytes(block->size).text);
    return phrase_variable(races, conflict->address, "the memory");
}

static const char *verb(const Races *races, const ConflictAccess *access, bool is_past)
{
    static const char *const of_memory[][2] = {{"reads", "read"}, {"writes", "wrote"}};
    static const char *const of_descriptor[][2] = {{"uses", "used"}, {"closes", "closed"}};
    const MemoryOpKind kind = op_at(races, access->site)->kind;
    if (kind == MEMORY_OP_FREE)
        return is_past ? "freed" : "frees";
    return (kind == MEMORY_OP_DESCRIPTOR ? of_descriptor : of_memory)[access->writes][is_past];
}

static Finding *finding_at_site(const Races *races, FindingKind kind, SiteId site, uint32_t thread)
{
    Finding *finding = finding_create(kind);
    const Instruction *instruction = &site_at(races, site)->op->instruction;
    finding->thread = thread;
    finding->pc = instruction->address;
    finding->backtrace = sites_backtrace(races, site);
    finding->blamed_frame = backtrace_own_row(&finding->backtrace);
    if (instruction->size && kind == FINDING_DATA_RACE)
        finding->instruction = alloc_string(
            phrase_instruction(races->machine, instruction->isa, instruction->address).text);
    return finding;
}

static void add_step(Finding *finding, Phrase text, uint32_t thread, Backtrace backtrace)
{
    arrput(finding->origin,
           ((OriginStep){alloc_string(text.text), thread, .backtrace = backtrace}));
}

static void explain_publication(const Races *races, Finding *finding, const Conflict *conflict,
                                const Publication *publication)
{
    const Phrase flag = phrase_variable(races, publication->address, "the flag");
    const Phrase store = phrase_site(races, publication->store);
    const Phrase load = phrase_site(races, publication->load);
    finding_note(finding, "thread %u had read %s in %s, after %s stored it in %s",
                 conflict->later.thread, flag.text, load.text,
                 phrase_thread(conflict->earlier.thread).text, store.text);
    const bool was_released = publication->released >= conflict->earlier_epoch;
    if (!was_released && !publication->is_acquired) {
        finding_message(finding, "%s; %s is stored without a release and loaded without an acquire",
                        finding->message, flag.text);
        finding_help(finding,
                     "if %s hands the data over, store it with memory_order_release after the data "
                     "and load it with memory_order_acquire",
                     flag.text);
    } else if (!was_released) {
        finding_message(finding, "%s; %s is stored without a release", finding->message, flag.text);
        finding_help(finding,
                     "if %s hands the data over, make the store in %s a release "
                     "(memory_order_release), or put a release fence between the data and it",
                     flag.text, store.text);
    } else {
        finding_message(finding, "%s; %s is loaded without an acquire", finding->message,
                        flag.text);
        finding_help(finding,
                     "make the load in %s an acquire (memory_order_acquire), or put an acquire "
                     "fence after it",
                     load.text);
    }
}

static const char *advice_for(const Races *races, const Conflict *conflict)
{
    const MemoryOp *earlier = op_at(races, conflict->earlier.site),
                   *later = op_at(races, conflict->later.site);
    if (later->kind == MEMORY_OP_DESCRIPTOR)
        return "its number may go to another file at once, so wait for the other thread before "
               "closing it";
    if (earlier->kind == MEMORY_OP_FREE || later->kind == MEMORY_OP_FREE)
        return "free the block only after waiting for each thread that uses it";
    if ((earlier->ordering | later->ordering) & IS_ATOMIC)
        return "one of the two accesses is atomic, but the other must be too, or else wait for it";
    return "hold one lock around both accesses, or make the variable atomic";
}

void report_race(Races *races, const Conflict *conflict, const Publication *publication)
{
    const ConflictAccess *earlier = &conflict->earlier, *later = &conflict->later;
    const Phrase other = phrase_thread(earlier->thread);
    Finding *finding = finding_at_site(races, FINDING_DATA_RACE, later->site, later->thread);
    finding->address = conflict->address;
    finding->has_address = conflict->address < KERNEL_OBJECTS;
    finding_message(finding, "thread %u %s %s, which %s %s, with nothing to order the two",
                    later->thread, verb(races, later, false), phrase_memory(races, conflict).text,
                    other.text, verb(races, earlier, true));
    finding_help(finding, "%s", advice_for(races, conflict));
    if (publication)
        explain_publication(races, finding, conflict, publication);
    add_step(finding,
             phrase("%s %s it in %s", other.text, verb(races, earlier, true),
                    phrase_site(races, earlier->site).text),
             earlier->thread, sites_backtrace(races, earlier->site));
    if (conflict->block.exists) {
        const CallSiteId site = conflict->block.allocated_at;
        const uint32_t thread = allocations_site_thread(races->allocations, site);
        const Backtrace backtrace = allocations_backtrace(races->allocations, site);
        const size_t row = backtrace_own_row(&backtrace) ?: arrlenu(backtrace.frames) > 1;
        add_step(finding,
                 phrase("thread %u allocated the block in %s", thread,
                        phrase_frame(&backtrace.frames[row]).text),
                 thread, backtrace);
    }
    findings_add(races->machine, finding);
}

void report_lock_cycle(Races *races, const LockEdge *const *cycle, size_t length)
{
    const LockEdge *last = cycle[0];
    Finding *finding = finding_at_site(races, FINDING_LOCK_ORDER, last->taken.site, last->thread);
    const Phrase held = phrase_variable(races, last->held.address, "the lock");
    const Phrase reverse = length == 2 ? phrase("thread %u took them", cycle[1]->thread)
                                       : phrase("a chain of %zu locks was taken", length);
    finding_message(finding, "thread %u takes %s while it holds %s, and %s in the opposite order",
                    last->thread, phrase_variable(races, last->taken.address, "the lock").text,
                    held.text, reverse.text);
    finding_note(finding, "it took %s in %s", held.text, phrase_site(races, last->held.site).text);
    for (size_t i = 1; i < length; i++) {
        const LockEdge *edge = cycle[i];
        add_step(finding,
                 phrase("thread %u took %s in %s while it held %s", edge->thread,
                        phrase_variable(races, edge->taken.address, "the lock").text,
                        phrase_site(races, edge->taken.site).text,
                        phrase_variable(races, edge->held.address, "the lock").text),
                 edge->thread, sites_backtrace(races, edge->taken.site));
        arrlast(finding->origin).instructions = edge->instructions;
    }
    finding_help(finding, "threads that do this at the same time deadlock, so always take these "
                          "locks in one order");
    findings_add(races->machine, finding);
}

void report_unchecked(Races *races, Severity severity, const char *format, ...)
{
    Finding *finding = finding_create(FINDING_UNIMPLEMENTED);
    finding->severity = severity;
    va_list arguments;
    va_start(arguments, format);
    finding_vmessage(finding, format, arguments);
    va_end(arguments);
    findings_add(races->machine, finding);
}
