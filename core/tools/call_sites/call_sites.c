/* Interns call chains in a hash table, and turns them into the steps of a finding. */
#include "core/tools/call_sites/call_sites.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "core/machine/stack/tracking.h"

enum {
    KEPT_CALLS = 12,
    FIRST_SLOTS = 256,
    /* A recursive program has endless chains. Past this many, new ones keep only a few calls. */
    MOST_LONG_CHAINS = 1 << 16,
    FEW_CALLS = 3,
    SHOWN_CALLERS = 3,
};

typedef struct KeptChain {
    uint32_t thread;
    uint32_t first_frame, frame_count;
} KeptChain;

/* What a backtrace needs of a CallFrame. A compiler makes tens of thousands of chains. */
typedef struct __attribute__((packed)) KeptFrame {
    GuestAddr pc;
    uint32_t bytes : 31, interrupted : 1;
} KeptFrame;

typedef struct __attribute__((packed)) SiteSlot {
    uint64_t hash;
    CallSiteId site; /* 0 if the slot is free */
} SiteSlot;

static SiteSlot *slot_for(const CallSites *sites, uint64_t hash)
{
    size_t index = hash >> 32 & sites->slot_mask;
    while (sites->slots[index].hash != hash && sites->slots[index].site)
        index = (index + 1) & sites->slot_mask;
    return &sites->slots[index];
}

static void grow(CallSites *sites)
{
    SiteSlot *old = sites->slots;
    const size_t old_count = old ? sites->slot_mask + 1 : 0;
    sites->slot_mask = max_u64(2 * old_count, FIRST_SLOTS) - 1;
    sites->slots = alloc_zeroed(sites->slot_mask + 1, sizeof *sites->slots);
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].site)
            *slot_for(sites, old[i].hash) = old[i];
    }
    free(old);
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
    if (!sites->slots || 3 * arrlenu(sites->all) >= 2 * sites->slot_mask)
        grow(sites);
    SiteSlot *slot = slot_for(sites, hash);
    if (slot->site)
        return slot->site;
    const CallChain chain = stack_chain(stack, thread->regs.pc, thread->regs.sp, calls + 1);
    arrput(sites->all,
           ((KeptChain){thread->id, (uint32_t)arrlenu(sites->frames), (uint32_t)chain.count}));
    for (const CallFrame *frame = chain.frames; frame < chain.frames + chain.count; frame++) {
        arrput(sites->frames, ((KeptFrame){frame->pc, (uint32_t)min_u64(frame->bytes, INT32_MAX),
                                           frame->interrupted}));
    }
    free(chain.frames);
    *slot = (SiteSlot){hash, (CallSiteId)arrlenu(sites->all)};
    return slot->site;
}

CallSiteId call_site_here(CallSites *sites, const GuestThread *thread)
{
    const Stack *stack = machine_thread_stack(sites->machine, thread);
    const CallSiteId known =
        sites->slots ? slot_for(sites, hash_of(stack, thread, KEPT_CALLS))->site : 0;
    return known ?: add_site(sites, stack, thread);
}

Backtrace call_site_backtrace(const CallSites *sites, CallSiteId site)
{
    const KeptChain *kept = &sites->all[site - 1];
    CallFrame frames[KEPT_CALLS + 1];
    GuestAddr sp = 0; /* only its differences matter */
    for (size_t i = 0; i < kept->frame_count; i++) {
        const KeptFrame *frame = &sites->frames[kept->first_frame + i];
        frames[i] = (CallFrame){frame->pc, sp, frame->bytes, .interrupted = frame->interrupted};
        sp += frame->bytes;
    }
    return backtrace_from_chain(sites->machine->symbols,
                                &(CallChain){frames, .count = kept->frame_count});
}

uint32_t call_site_thread(const CallSites *sites, CallSiteId site)
{
    return sites->all[site - 1].thread;
}

void call_sites_free(CallSites *sites)
{
    arrfree(sites->all);
    arrfree(sites->frames);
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
