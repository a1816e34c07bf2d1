/* Gives each distinct call chain a number, so that a block's record stays small. */
#include "core/tools/allocations/internal.h"

#include "core/base/containers.h"
#include "core/machine/findings/call_sites.h"
#include "core/machine/stack/tracking.h"

enum {
    KEPT_CALLS = 12,
    FIRST_SLOTS = 256,
    /* A recursive program has endless chains. Past this many, new ones keep only a few calls. */
    MOST_LONG_CHAINS = 1 << 16,
    FEW_CALLS = 3,
};

static CallSiteId *slot_for(const CallSites *sites, uint64_t hash)
{
    size_t index = hash >> 32 & sites->slot_mask;
    while (sites->slots[index] && sites->all[sites->slots[index] - 1].hash != hash)
        index = (index + 1) & sites->slot_mask;
    return &sites->slots[index];
}

static void grow(CallSites *sites)
{
    const size_t count = sites->slots ? 4 * (sites->slot_mask + 1) : FIRST_SLOTS;
    free(sites->slots);
    sites->slots = alloc_zeroed(count, sizeof *sites->slots);
    sites->slot_mask = count - 1;
    for (size_t i = 0; i < arrlenu(sites->all); i++)
        *slot_for(sites, sites->all[i].hash) = (CallSiteId)i + 1;
}

static CallSiteId site_of(Allocations *allocations, const GuestThread *thread, size_t calls)
{
    CallSites *sites = &allocations->sites;
    const Stack *stack = machine_thread_stack(allocations->tool->machine, thread);
    const uint64_t hash =
        stack_hash_calls(stack, thread->regs.sp, calls, thread->regs.pc << 20 ^ thread->id);
    if (2 * arrlenu(sites->all) >= sites->slot_mask)
        grow(sites);
    CallSiteId *slot = slot_for(sites, hash);
    if (*slot || (calls > FEW_CALLS && arrlenu(sites->all) >= MOST_LONG_CHAINS))
        return *slot;
    CallChain chain = stack_chain(stack, thread->regs.pc, thread->regs.sp, calls + 1);
    chain.frames = alloc_resize(chain.frames, chain.count * sizeof *chain.frames);
    chain.inexact = false;
    arrput(sites->all, ((CallSite){hash, thread->id, chain}));
    return *slot = (CallSiteId)arrlenu(sites->all);
}

CallSiteId allocations_site_here(Allocations *allocations, const GuestThread *thread)
{
    return site_of(allocations, thread, KEPT_CALLS) ?: site_of(allocations, thread, FEW_CALLS);
}

Backtrace allocations_backtrace(const Allocations *allocations, CallSiteId site)
{
    Symbols *symbols = allocations->tool->machine->symbols;
    CallChain *chain = &allocations->sites.all[site - 1].chain;
    chain_merge_far_jumps(symbols, chain);
    return backtrace_from_chain(symbols, chain);
}

uint32_t allocations_site_thread(const Allocations *allocations, CallSiteId site)
{
    return allocations->sites.all[site - 1].thread;
}

void call_sites_free(CallSites *sites)
{
    for (size_t i = 0; i < arrlenu(sites->all); i++)
        free(sites->all[i].chain.frames);
    arrfree(sites->all);
    free(sites->slots);
}
