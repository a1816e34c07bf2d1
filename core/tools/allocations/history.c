/* Puts what is known of blocks and of the allocator into findings. */
#include "core/tools/allocations/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"

enum {
    SHOWN_CALLERS = 3
};

static bool is_own_source(const BacktraceFrame *frame)
{
    return frame->place.line && !frame_is_in_toolchain(frame);
}

const BacktraceFrame *allocations_blamed_frame(const Backtrace *backtrace, bool skips_innermost)
{
    const size_t count = arrlenu(backtrace->frames);
    size_t first = 0;
    while (skips_innermost && first + 1 < count && backtrace->frames[first++].place.inlined)
        continue;
    for (size_t i = first; i < count; i++) {
        if (is_own_source(&backtrace->frames[i]))
            return &backtrace->frames[i];
    }
    return count ? &backtrace->frames[first] : NULL;
}

void allocations_add_step(const Allocations *allocations, Finding *finding, CallSiteId site,
                          uint64_t instructions, const char *what)
{
    Backtrace backtrace = allocations_backtrace(allocations, site);
    const uint32_t thread = allocations_site_thread(allocations, site);
    const BacktraceFrame *frame = allocations_blamed_frame(&backtrace, true);
    const BacktraceFrame *end = backtrace.frames + arrlenu(backtrace.frames);
    char *text;
    size_t size;
    FILE *stream = alloc_stream(&text, &size);
    (void)fputs(what, stream);
    if (finding->thread && thread != finding->thread)
        (void)fprintf(stream, " by thread %u", thread);
    for (size_t i = 0; frame + i < end && i <= SHOWN_CALLERS; i++) {
        if (i && is_own_source(frame) && !frame[i].place.line)
            break;
        (void)fprintf(stream, "%s %s", i ? ", from" : " in", phrase_frame(&frame[i]).text);
    }
    alloc_stream_end(stream);
    arrput(finding->origin, ((OriginStep){text, thread, instructions, backtrace}));
}

void allocations_require(Allocations *allocations, const char *option)
{
    Machine *machine = allocations->tool->machine;
    /* A dynamic program that has ended early may not have loaded its C library. */
    if (machine->outcome.kind != OUTCOME_EXIT)
        return;
    const char *program = machine->target.program ?: "the program";
    if (rust_has_own_allocator(allocations)) {
        Finding *finding = diagnose_here(
            machine, NULL, FINDING_UNIMPLEMENTED,
            "%s cannot follow the global allocator of %s, so Rust's blocks were not checked",
            option, program);
        finding->severity = SEVERITY_ERROR;
        finding_help(finding, "build it without #[global_allocator]");
        findings_add(machine, finding);
        return;
    }
    if (allocations_can_be_followed(allocations))
        return;
    Finding *finding =
        diagnose_here(machine, NULL, FINDING_UNIMPLEMENTED,
                      "%s found no allocator in %s, so no block was checked", option, program);
    finding->severity = SEVERITY_ERROR;
    finding_help(finding, "keep the program's symbols, or mark the blocks of its own allocator "
                          "with Valgrind's client requests");
    findings_add(machine, finding);
}
