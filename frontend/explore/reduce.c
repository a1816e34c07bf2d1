/*
 * Delta debugging on the list of intervals. A changed schedule need not make sense as it stands,
 * since the intervals that cannot be executed are passed over. What is kept is the schedule as it
 * was executed.
 */
#include "frontend/explore/reduce.h"

#include "core/base/containers.h"

#include <string.h>

typedef struct Reduction {
    Trials *trials;
    Verdict failure;
    ScheduleInterval *best, *expanded, *candidate;
    /*
     * Which of the two forms of the best schedule is being edited. A change can give the later
     * default intervals to other threads, which sometimes helps and sometimes spoils it.
     */
    ScheduleInterval **source;
    bool is_out_of_time;
} Reduction;

/* Changes the intervals from `start` up to `end`. */
typedef void Edit(ScheduleInterval **schedule, size_t start, size_t end);

size_t count_preemptions(const ScheduleInterval *schedule)
{
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(schedule); i++)
        count += schedule[i].stop != 0;
    return count;
}

static uint64_t count_intervals(const ScheduleInterval *schedule)
{
    uint64_t count = 0;
    for (size_t i = 0; i < arrlenu(schedule); i++)
        count += schedule[i].kind == INTERVAL_DEFAULT ? schedule[i].count : 1;
    return count;
}

static bool is_simpler(const ScheduleInterval *schedule, const ScheduleInterval *than)
{
    if (count_preemptions(schedule) != count_preemptions(than))
        return count_preemptions(schedule) < count_preemptions(than);
    if (arrlenu(schedule) != arrlenu(than))
        return arrlenu(schedule) < arrlenu(than);
    return count_intervals(schedule) < count_intervals(than);
}

static void remove_intervals(ScheduleInterval **schedule, size_t start, size_t end)
{
    if (*schedule)
        arrdeln(*schedule, start, end - start);
}

static void remove_stops(ScheduleInterval **schedule, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++)
        (*schedule)[i].stop = 0;
}

/* The thread of the first interval does not run at all until the end of the range. */
static void postpone_thread(ScheduleInterval **schedule, size_t start, size_t end)
{
    const uint32_t thread = (*schedule)[start].thread;
    for (size_t i = end; i-- > start;) {
        if ((*schedule)[i].thread == thread)
            arrdel(*schedule, i);
    }
}

/* The thread of the first interval goes straight on with its next one. */
static void join_with_next(ScheduleInterval **schedule, size_t start, size_t end)
{
    for (size_t i = end; i < arrlenu(*schedule); i++) {
        if ((*schedule)[i].thread == (*schedule)[start].thread) {
            (*schedule)[start] = (*schedule)[i];
            arrdel(*schedule, i);
            return;
        }
    }
}

/* In a loop, the first round will often do as well as a later one. */
static void go_to_first_round(ScheduleInterval **schedule, size_t start, size_t end)
{
    for (size_t i = end; i < arrlenu(*schedule); i++)
        (*schedule)[i].count = 1;
    remove_intervals(schedule, start, end);
}

static bool try_edit(Reduction *reduction, Edit *edit, size_t start, size_t end)
{
    const size_t length = arrlenu(*reduction->source);
    ARRAY_ASSIGN(reduction->candidate, *reduction->source);
    edit(&reduction->candidate, start, end);
    if (arrlenu(reduction->candidate) == length &&
        count_preemptions(reduction->candidate) == count_preemptions(*reduction->source))
        return false;
    const Verdict verdict = trials_follow(reduction->trials, reduction->candidate);
    reduction->is_out_of_time = verdict.kind == VERDICT_UNFINISHED ||
                                clock_ns(CLOCK_MONOTONIC) >= reduction->trials->deadline_ns;
    if (!verdicts_agree(verdict, reduction->failure) ||
        !is_simpler(reduction->trials->executed, reduction->best))
        return false;
    ARRAY_ASSIGN(reduction->best, reduction->trials->executed);
    ARRAY_ASSIGN(reduction->expanded, reduction->trials->expanded);
    return true;
}

/* Tries the edit on each range of this many intervals, from the last. */
static bool sweep(Reduction *reduction, Edit *edit, size_t width)
{
    bool has_helped = false;
    for (size_t end = arrlenu(*reduction->source); end && !reduction->is_out_of_time;) {
        const size_t start = end - min_u64(end, width);
        has_helped |= try_edit(reduction, edit, start, end);
        end = min_u64(start, arrlenu(*reduction->source));
    }
    return has_helped;
}

static bool try_all_edits(Reduction *reduction, ScheduleInterval **source)
{
    static Edit *const edits[] = {remove_intervals, remove_stops, postpone_thread,
                                  go_to_first_round};
    bool has_helped = false;
    reduction->source = source;
    for (size_t width = arrlenu(*source); width; width = width > 1 ? (width + 1) / 2 : 0) {
        for (size_t i = 0; i < COUNT_OF(edits); i++)
            has_helped |= sweep(reduction, edits[i], width);
    }
    return sweep(reduction, join_with_next, 1) || has_helped;
}

/*
 * In a run that hangs, most intervals only pass among threads that spin. Removing some of those
 * could leave a schedule that starves a thread until the limit, which looks like the same hang. So
 * they all go first, by finding a short start of the schedule that still fails.
 */
static void cut_tail(Reduction *reduction)
{
    reduction->source = &reduction->best;
    for (size_t kept = 0; kept < arrlenu(reduction->best) && !reduction->is_out_of_time;
         kept += 1 + kept / 2) {
        if (try_edit(reduction, remove_intervals, kept, arrlenu(reduction->best)))
            return;
    }
}

void reduce_schedule(Trials *trials, Verdict failure, ScheduleInterval **schedule)
{
    Reduction reduction = {trials, failure, .best = *schedule};
    if (arrlenu(*schedule) && verdicts_agree(trials_follow(trials, *schedule), failure))
        ARRAY_ASSIGN(reduction.expanded, trials->expanded);
    if (failure.kind == VERDICT_RUNS_ON || failure.outcome.kind == OUTCOME_LIMIT)
        cut_tail(&reduction);
    while (
        try_all_edits(&reduction, &reduction.best) ||
        (count_preemptions(reduction.best) > 1 && try_all_edits(&reduction, &reduction.expanded)))
        continue;
    arrfree(reduction.candidate);
    arrfree(reduction.expanded);
    *schedule = reduction.best;
}
