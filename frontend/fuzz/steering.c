/* Rates a run by the deep code that is one call away, and keeps examples of each recursion. */
#include "frontend/fuzz/steering.h"

#include "core/base/containers.h"
#include "core/tools/call_depths/call_depths.h"
#include "frontend/fuzz/pieces.h"

enum {
    LEAST_PROMISE = 512,
    RECURSION_PROMISE = 16 << 10,
    EXHAUSTED_EFFORT = 8, /* a recursion that has been exhausted gets this many times less */
    SITES_COMPARED = 4,
};

static uint64_t unreached_below(const GraphFunction *function, const Tool *calls)
{
    uint64_t most = 0;
    for (size_t i = 0; i < arrlenu(function->calls); i++) {
        const GraphFunction *callee = function->calls[i].callee;
        /* Only calls are heard of, so where a jump leads may have been reached. */
        if (!function->calls[i].is_jump && !call_depths_knows(calls, callee->start))
            most = max_u64(most,
                           callee->deepest + (callee->leads_to_recursion ? RECURSION_PROMISE : 0));
    }
    return most;
}

bool steering_is_promising(Steering *steering, const FuzzTarget *target)
{
    if (!steering->graph)
        steering->graph = call_graph_create(target->run->machine->symbols, NULL);
    const CallSite *called = call_depths_sites(target->calls);
    GuestAddr best = 0;
    uint64_t promise = 0;
    for (size_t i = 0; i < arrlenu(called); i++) {
        const GuestAddr address = called[i].function;
        /* Every input runs past some error path, so a promise fades as it is not kept. */
        const uint64_t own =
            unreached_below(call_graph_function(steering->graph, address), target->calls) /
            (1 + hmget(steering->uses, address));
        best = own > promise ? address : best;
        promise = max_u64(promise, own);
    }
    if (promise < LEAST_PROMISE)
        return false;
    const unsigned uses = hmget(steering->uses, best);
    hmput(steering->uses, best, 2 * uses + 1);
    return true;
}

static RecursiveSite *site_of(Steering *steering, uint64_t id)
{
    if (hmgeti(steering->sites, id) < 0)
        hmputs(steering->sites, ((RecursiveSite){.key = id, .shortest = SIZE_MAX}));
    return hmgetp(steering->sites, id);
}

void steering_add_example(Steering *steering, const FuzzTarget *target, Bytes input)
{
    const CallSite *calls = call_depths_sites(target->calls);
    for (size_t i = 0; i < arrlenu(calls); i++) {
        if (!calls[i].is_on_cycle)
            continue;
        RecursiveSite *site = site_of(steering, calls[i].id);
        site->shortest = min_u64(site->shortest, input.size);
        if (input.size <= 2 * site->shortest + USUAL_PIECE)
            site->examples[site->examples_seen++ % EXAMPLES_PER_SITE] = input;
    }
}

Bytes steering_pick_example(Steering *steering, uint64_t *random)
{
    RecursiveSite *chosen = NULL;
    for (size_t i = 0; i < SITES_COMPARED && hmlenu(steering->sites); i++) {
        RecursiveSite *site = &steering->sites[pick_below(random, hmlenu(steering->sites))];
        if (site->examples_seen && (!chosen || site->effort < chosen->effort))
            chosen = site;
    }
    if (!chosen)
        return (Bytes){0};
    chosen->effort += chosen->is_exhausted ? EXHAUSTED_EFFORT : 1;
    return chosen->examples[pick_below(random, min_u64(chosen->examples_seen, EXAMPLES_PER_SITE))];
}

void steering_mark_exhausted(Steering *steering, uint64_t site)
{
    site_of(steering, site)->is_exhausted = true;
}

bool steering_is_exhausted(Steering *steering, uint64_t site)
{
    const RecursiveSite *known = hmgetp_null(steering->sites, site);
    return known && known->is_exhausted;
}
