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
