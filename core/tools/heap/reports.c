/* Words the findings of the check, each with the block and its history. */
#include "core/tools/heap/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"

#include <inttypes.h>

enum {
    /* An address further than this from every block is not described by one. */
    FURTHEST_FROM_BLOCK = 64 << 10
};

/* Searching the blocks for the kind is slow, so each instruction of a loop pays for it once. */
static bool is_repeat(Heap *heap, GuestAddr instruction, GuestAddr place)
{
    const FindingKind kind = instruction_info(heap, instruction)->reported;
    return kind != FINDING_KIND_COUNT && findings_repeat(heap->machine, kind, place);
}

static Finding *start_finding(Heap *heap, FindingKind kind, GuestAddr place, GuestAddr address)
{
    Finding *finding =
        diagnose_here(heap->machine, machine_current_thread(heap->machine), kind, "%s", "");
    instruction_info(heap, place)->reported = kind;
    finding->identity = place;
    finding->address = address;
    finding->has_address = true;
    return finding;
}

static Phrase culprit(const Finding *finding, bool is_call)
{
    const BacktraceFrame *frame = backtrace_blamed_frame(&finding->backtrace, is_call);
    return frame ? phrase_function(frame) : phrase_hex(finding->pc);
}

static Phrase phrase_block(const HeapBlock *block)
{
    return phrase("a %sblock of %s", block->freed_at ? "freed " : "",
                  phrase_bytes(block->size).text);
}

static Phrase phrase_beside(const HeapBlock *block, GuestAddr address)
{
    const uint64_t offset = address - block->address;
    if (address < block->address)
        return phrase("%s before %s", phrase_bytes(-offset).text, phrase_block(block).text);
    if (offset > block->size)
        return phrase("%s past the end of %s", phrase_bytes(offset - block->size).text,
                      phrase_block(block).text);
    if (offset == block->size)
        return phrase("just past the end of %s", phrase_block(block).text);
    return offset ? phrase("%s into %s", phrase_bytes(offset).text, phrase_block(block).text)
                  : phrase("at the start of %s", phrase_block(block).text);
}

static void add_history(Heap *heap, Finding *finding, const HeapBlock *block)
{
    if (block->freed_at)
        allocations_add_step(heap->allocations, finding, block->freed_at, block->freed_after,
                             "the block was freed");
    allocations_add_step(
        heap->allocations, finding, block->allocated_at, block->allocated_after,
        phrase("the block at %s was allocated", phrase_hex(block->address).text).text);
}

static const HeapBlock *block_near(const Heap *heap, GuestAddr address)
{
    const HeapBlock *block = allocations_block_near(heap->allocations, address);
    return block && address - block->address + FURTHEST_FROM_BLOCK <
                        block->size + 2 * (uint64_t)FURTHEST_FROM_BLOCK
               ? block
               : NULL;
}

static bool holds(const HeapBlock *block, GuestAddr address)
{
    return block && address - block->address < max_u64(block->size, 1);
}

static Phrase phrase_access(const BadAccess *bad)
{
    const Phrase size = phrase_bytes(bad->range.size);
    const bool reads = bad->access == ACCESS_READ;
    return bad->by ? phrase("%s %s %s", bad->by, reads ? "reads" : "writes", size.text)
                   : phrase("%s of %s", reads ? "read" : "write", size.text);
}

void report_bad_access(Heap *heap, const BadAccess *bad)
{
    /* In code without lines, one place stands for a whole call, which may make both mistakes. */
    const GuestAddr instruction =
        bad->by ? bad->place : machine_current_thread(heap->machine)->regs.pc;
    if (is_repeat(heap, instruction, bad->place))
        return;
    const GuestAddr start = bad->range.start;
    const GuestAddr first_bad = start + shadow_clear_bytes(&heap->shadow, start, bad->range.size);
    const HeapBlock *block = block_near(heap, first_bad - (first_bad > start));
    const bool is_stale = block && block->freed_at && holds(block, start);
    const FindingKind kind = is_stale ? FINDING_USE_AFTER_FREE : FINDING_HEAP_OVERFLOW;
    instruction_info(heap, instruction)->reported = kind;
    if (findings_repeat(heap->machine, kind, bad->place))
        return;
    Finding *finding = start_finding(heap, kind, bad->place, first_bad);
    const Phrase where =
        block ? phrase_beside(block, start) : phrase("in memory that is part of no block");
    const uint64_t excess = block ? start + bad->range.size - block->address - block->size : 0;
    const bool runs_over = !is_stale && holds(block, start) && (int64_t)excess > 0 && block->size;
    finding_message(finding, "%s%s %s%s, in %s", phrase_access(bad).text,
                    strncmp(where.text, "at ", 3) == 0 ? "" : ",", where.text,
                    runs_over ? phrase(", which is %s too many", phrase_bytes(excess).text).text
                              : "",
                    culprit(finding, bad->by).text);
    if (block)
        add_history(heap, finding, block);
    if (block && !block->freed_at && holds(block, first_bad) && block->size)
        finding_note(finding, "the program has told Valgrind that this part must not be touched");
    findings_add(heap->machine, finding);
}

void report_bad_free(Heap *heap, const char *function, GuestAddr address, GuestAddr place)
{
    if (is_repeat(heap, place, place))
        return;
    const HeapBlock *block = allocations_block_near(heap->allocations, address);
    Finding *finding = start_finding(heap, FINDING_BAD_FREE, place, address);
    const Phrase caller = culprit(finding, function);
    function = function ?: "its pool's free";
    if (block && block->freed_at && block->address == address) {
        finding_message(finding, "double free: %s calls %s on a block of %s that is already freed",
                        caller.text, function, phrase_bytes(block->size).text);
    } else if (holds(block, address) ||
               (block && shadow_is_poisoned(&heap->shadow, address) && block_near(heap, address))) {
        finding_message(finding, "%s calls %s on a pointer %s", caller.text, function,
                        phrase_beside(block, address).text);
    } else {
        block = NULL;
        finding_message(
            finding, "%s calls %s on %s, which is no heap block", caller.text, function,
            mem_region_at(heap->machine->memory, address)
                ? phrase("a pointer to %s", phrase_mapped(heap->machine, address).text).text
                : phrase_hex(address).text);
    }
    if (block)
        add_history(heap, finding, block);
    findings_add(heap->machine, finding);
}

void report_mismatched_free(Heap *heap, const AllocatorCall *call, GuestAddr place)
{
    const HeapBlock *block = &call->old;
    if (!allocations_tell_apart(heap->allocations, block->family, call->named_by->family) ||
        is_repeat(heap, place, place))
        return;
    Finding *finding = start_finding(heap, FINDING_BAD_FREE, place, block->address);
    finding_message(finding, "mismatched free: %s calls %s on %s from %s",
                    culprit(finding, true).text, call->named_by->name, phrase_block(block).text,
                    allocator_family_name(block->family));
    finding_help(finding, "release it with %s", allocator_family_releaser(block->family));
    add_history(heap, finding, block);
    findings_add(heap->machine, finding);
}

void report_overlap(Heap *heap, const char *function, const StringAccesses *accesses,
                    GuestAddr place)
{
    if (findings_repeat(heap->machine, FINDING_OVERLAPPING_COPY, place))
        return;
    const ByteRange from = accesses->read[1];
    const GuestAddr to = accesses->written.start;
    Finding *finding = start_finding(heap, FINDING_OVERLAPPING_COPY, place, to);
    finding_message(finding, "%s copies %s to %s %s its source, so the two overlap, in %s",
                    function, phrase_bytes(from.size).text,
                    phrase_bytes(to < from.start ? from.start - to : to - from.start).text,
                    to < from.start ? "before" : "after", culprit(finding, true).text);
    finding_help(finding, "use memmove, which allows that");
    findings_add(heap->machine, finding);
}
