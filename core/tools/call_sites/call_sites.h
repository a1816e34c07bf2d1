/* Numbers for call chains, so that a tool's record of who did something stays small. */
#pragma once

#include "core/machine/findings/finding.h"
#include "core/machine/machine.h"

/* Names a thread and the innermost calls that it had open. Equal ones have equal ids; 0 is none. */
typedef uint32_t CallSiteId;

/* Sites are only ever added, so snapshots leave them alone. All but `machine` starts as zero. */
typedef struct CallSites {
    Machine *machine;
    struct KeptChain *all;    /* by id, less one; an stb_ds array */
    struct KeptFrame *frames; /* of all of them in turn; an stb_ds array */
    struct SiteSlot *slots;   /* a hash table with open addressing */
    size_t slot_mask;
} CallSites;

void call_sites_free(CallSites *sites);

/* The calls that are open in the running thread, whose registers must be current. */
CallSiteId call_site_here(CallSites *sites, const GuestThread *thread);
/* The caller frees the result. */
Backtrace call_site_backtrace(const CallSites *sites, CallSiteId site);
uint32_t call_site_thread(const CallSites *sites, CallSiteId site);

/* Adds to a finding's history that `what` happened there, as in "the block was freed". */
void call_site_add_step(const CallSites *sites, Finding *finding, CallSiteId site,
                        uint64_t instructions, const char *what, bool skips_innermost);
