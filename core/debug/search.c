/*
 * Searches backwards for a breakpoint's or a watchpoint's hit. The last hit is found by running the
 * intervals between checkpoints again, newest first.
 */
#include "core/debug/internal.h"

#include "core/base/containers.h"
#include "core/debug/workers.h"

#include <sys/single_threaded.h>

enum {
    /* A search that goes back over fewer checkpoints is not worth a copy of the process. */
    LEAST_CHECKPOINTS_FOR_WORKERS = 3,
    ALL_WORKERS_PAGES = (256 << 20) / GUEST_PAGE_SIZE, /* for all of them together */
};

typedef struct Interval {
    uint64_t start, end;
} Interval;

typedef struct SearchPlan {
    Debugger *debugger;
    Search *search;
    Interval *intervals; /* those that may have a hit, newest first */
} SearchPlan;

/* Runs an interval and keeps its last hit. False if it could not get to the end. */
static bool search_interval(Debugger *debugger, Interval interval, Search *search)
{
    const Machine *machine = debugger->machine;
    history_restore(debugger, history_checkpoint_at(debugger, interval.start));
    DebugStop stop;
    while (run_to_hit(debugger, (RunUntil){.instructions = interval.end}, search->goal, &stop)) {
        uint64_t moment = machine->instructions - (stop.kind == DEBUG_WATCHPOINT);
        if (moment >= search->floor && moment < interval.end)
            *search = (Search){search->goal, search->floor, true, moment, stop};
        if (search->found && debugger->is_worker)
            return true;
        if (machine->instructions == interval.end && debugger_can_change(debugger))
            return true; /* back in the present, which must not run on */
    }
    if (machine->instructions >= interval.end)
        return true;
    search->stop = stop;
    return false;
}

static Interval *intervals_to_search(const Debugger *debugger, uint64_t limit, const Search *search)
{
    Interval *intervals = NULL;
    while (limit > search->floor) {
        const Checkpoint *checkpoint = history_checkpoint_at(debugger, limit - 1);
        if (search->goal || breakpoints_may_hit(debugger, checkpoint))
            arrput(intervals, ((Interval){checkpoint->instructions, limit}));
        limit = checkpoint->instructions;
    }
    return intervals;
}

static bool worker_finds_hit(void *context, size_t index)
{
    const SearchPlan *plan = context;
    Debugger *debugger = plan->debugger;
    debugger->is_worker = true;
    debugger->machine->options.traces = 0;
    return !search_interval(debugger, plan->intervals[index], plan->search) || plan->search->found;
}

/* Each comes to have its own copy of the pages that the guest writes. */
static size_t affordable_workers(const Debugger *debugger)
{
    size_t pages = 1;
    for (size_t i = 0; i < arrlenu(debugger->checkpoints); i++)
        pages = max_u64(pages, mem_snapshot_pages(debugger->checkpoints[i].memory));
    return max_u64(ALL_WORKERS_PAGES / pages, 1);
}

/* By writing memory that it shares, or by ending a wait for any child that a host thread is in. */
static bool worker_may_disturb(const Machine *machine)
{
    return mem_has_ever_shared(machine->memory) || (machine->has_forked && !__libc_single_threaded);
}

/* How many of the intervals certainly have no hit. Finding that out leaves the machine as it is. */
static size_t rule_out(SearchPlan *plan)
{
    const Debugger *debugger = plan->debugger;
    if (!plan->intervals || plan->search->goal || worker_may_disturb(debugger->machine))
        return 0;
    const Checkpoint *oldest = history_checkpoint_at(debugger, arrlast(plan->intervals).start);
    if (&arrlast(debugger->checkpoints) - oldest < LEAST_CHECKPOINTS_FOR_WORKERS)
        return 0;
    return workers_find_first(arrlenu(plan->intervals), affordable_workers(debugger),
                              worker_finds_hit, plan, &debugger->interrupted);
}

bool search_back(Debugger *debugger, uint64_t limit, Search *search)
{
    SearchPlan plan = {debugger, search, intervals_to_search(debugger, limit, search)};
    size_t next = rule_out(&plan);
    bool whole = !debugger->interrupted;
    if (!whole)
        search->stop = stop_of_kind(debugger, DEBUG_INTERRUPTED);
    set_goal(debugger, search->goal, true);
    while (whole && !search->found && next < arrlenu(plan.intervals))
        whole = search_interval(debugger, plan.intervals[next++], search);
    set_goal(debugger, search->goal, false);
    arrfree(plan.intervals);
    return whole;
}

DebugStop run_backward(Debugger *debugger, uint64_t floor, uint64_t limit, const Goal *goal)
{
    Search search = {goal, floor, .moment = floor, .stop.kind = DEBUG_HISTORY_START};
    return search_back(debugger, limit, &search) ? travel_to(debugger, search.moment, search.stop)
                                                 : search.stop;
}
