/* Interns call chains in a hash table, and turns them into the steps of a finding. */
#include "core/tools/call_sites/call_sites.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "core/machine/findings/call_sites.h"
#include "core/machine/stack/tracking.h"

enum {
    KEPT_CALLS = 12,
    FIRST_SLOTS = 256,
    /* A recursive program has endless chains. Past this many, new ones keep only a few calls. */
    MOST_LONG_CHAINS = 1 << 16,
    FEW_CALLS = 3,
    SHOWN_CALLERS = 3,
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

static inline uint64_t hash_of(const Stack *stack, const GuestThread *thread, size_t calls)
{
    return stack_hash_calls(stack, thread->regs.sp, calls, thread->regs.pc << 20 ^ thread->id);
}

static __attribute__((noinline)) CallSiteId add_site(CallSites *sites, const Stack *stack,
                                                     const GuestThread *thread)
{
    const size_t calls = arrlenu(sites->all) < MOST_LONG_CHAINS ? KEPT_CALLS : FEW_CALLS;
    const uint64_t hash = hash_of(stack, thread, calls);
    if (2 * arrlenu(sites->all) >= sites->slot_mask)
        grow(sites);
    CallSiteId *slot = slot_for(sites, hash);
    if (*slot)
        return *slot;
    CallChain chain = stack_chain(stack, thread->regs.pc, thread->regs.sp, calls + 1);
    chain.frames = alloc_resize(chain.frames, chain.count * sizeof *chain.frames);
    chain.inexact = false;
    arrput(sites->all, ((CallSite){hash, thread->id, chain}));
    return *slot = (CallSiteId)arrlenu(sites->all);
}

CallSiteId call_site_here(CallSites *sites, const GuestThread *thread)
{
    const Stack *stack = machine_thread_stack(sites->machine, thread);
    const CallSiteId known =
        sites->slots ? *slot_for(sites, hash_of(stack, thread, KEPT_CALLS)) : 0;
    return known ?: add_site(sites, stack, thread);
}

Backtrace call_site_backtrace(const CallSites *sites, CallSiteId site)
{
    Symbols *symbols = sites->machine->symbols;
    CallChain *chain = &sites->all[site - 1].chain;
    chain_merge_far_jumps(symbols, chain);
    return backtrace_from_chain(symbols, chain);
}

uint32_t call_site_thread(const CallSites *sites, CallSiteId site)
{
    return sites->all[site - 1].thread;
}

void call_sites_free(CallSites *sites)
{
    for (size_t i = 0; i < arrlenu(sites->all); i++)
        free(sites->all[i].chain.frames);
    arrfree(sites->all);
    free(sites->slots);
}

void call_site_add_step(const CallSites *sites, Finding *finding, CallSiteId site,
                        uint64_t instructions, const char *what, bool skips_innermost)
{
    Backtrace backtrace = call_site_backtrace(sites, site);
    const uint32_t thread = call_site_thread(sites, site);
    const BacktraceFrame *frame = backtrace_blamed_frame(&backtrace, skips_innermost);
    const BacktraceFrame *end = backtrace.frames + arrlenu(backtrace.frames);
    char *text;
    size_t size;
    FILE *stream = alloc_stream(&text, &size);
    (void)fputs(what, stream);
    if (finding->thread && thread != finding->thread)
        (void)fprintf(stream, " by thread %u", thread);
    for (size_t i = 0; frame + i < end && i <= SHOWN_CALLERS; i++) {
        if (i && frame_is_in_own_source(frame) && !frame[i].place.line)
            break;
        (void)fprintf(stream, "%s %s", i ? ", from" : " in", phrase_frame(&frame[i]).text);
    }
    alloc_stream_end(stream);
    arrput(finding->origin, ((OriginStep){text, thread, instructions, backtrace}));
}
