/* Puts what is known of blocks and of the allocator into findings. */
#include "core/tools/allocations/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"

CallSiteId allocations_site_here(Allocations *allocations, const GuestThread *thread)
{
    return call_site_here(&allocations->sites, thread);
}

Backtrace allocations_backtrace(const Allocations *allocations, CallSiteId site)
{
    return call_site_backtrace(&allocations->sites, site);
}

uint32_t allocations_site_thread(const Allocations *allocations, CallSiteId site)
{
    return call_site_thread(&allocations->sites, site);
}

void allocations_add_step(const Allocations *allocations, Finding *finding, CallSiteId site,
                          uint64_t instructions, const char *what)
{
    call_site_add_step(&allocations->sites, finding, site, instructions, what, true);
}

static void report_unfollowed(Machine *machine, const char *help, Phrase message)
{
    Finding *finding = diagnose_here(machine, NULL, FINDING_UNIMPLEMENTED, "%s", message.text);
    finding->severity = SEVERITY_ERROR;
    finding_help(finding, "%s", help);
    findings_add(machine, finding);
}

void allocations_require(Allocations *allocations, const char *option)
{
    Machine *machine = allocations->tool->machine;
    /* A dynamic program that has ended early may not have loaded its C library. */
    if (machine->outcome.kind != OUTCOME_EXIT)
        return;
    const char *program = machine->target.program ?: "the program";
    const char *replacement =
        allocations->blocks.counts.used ? NULL : allocators_replacement(machine->symbols);
    if (replacement) {
        report_unfollowed(
            machine, "run it with the C library's allocator",
            phrase("%s cannot follow %s, so no block was checked", option, replacement));
    } else if (rust_has_own_allocator(allocations)) {
        report_unfollowed(
            machine, "build it without #[global_allocator]",
            phrase("%s cannot follow the global allocator of %s, so Rust's blocks were not checked",
                   option, program));
    } else if (!allocations_can_be_followed(allocations)) {
        report_unfollowed(
            machine,
            "keep the program's symbols, or mark the blocks of its own allocator "
            "with Valgrind's client requests",
            phrase("%s found no allocator in %s, so no block was checked", option, program));
    }
}
