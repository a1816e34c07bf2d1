/*
 * How long a time slice lasts. On several cores, threads interleave at every scale, and most of all
 * just after one starts or wakes another. Long time slices would hide the bugs that this brings
 * out, and short ones cost time. So time slices start short and grow, and are cut at some of those
 * moments.
 *
 * Every length is drawn at random, or a loop whose length divides a fixed one would always be
 * stopped at the same place, such as inside its lock. Without a seed, each run draws the same.
 */
#include "hle/sched/internal.h"

#include "core/base/random.h"

#include <string.h>

enum {
    LONGEST_MEAN = 1 << 19,
    FIRST_MEAN = 1 << 7,
    FIRST_MEAN_OCTAVES = 8,
    /* About as long as a new thread takes to start on another core. */
    FIRST_MEAN_WITHOUT_SEED = 1 << 13,
    /* A policy ends time slices itself, so these only get a run past a thread that spins. */
    FIRST_MEAN_UNDER_POLICY = 1 << 17,
    /* Each time slice that expires makes the next ones longer by this fraction. */
    GROWTH = 12,

    /* A cut leaves a time slice from 1 to 2048 instructions. */
    CUT_OCTAVES = 8,
    SHORTEST_CUT_RANGE = 16,
    /* After N times this many events of a kind, one in N is acted on, down to the rarest. */
    EVENTS_PER_STEP = 64,
    RAREST_START = 8,
    RAREST_WAKE = 2048,
    /*
     * A race that has one chance in a run is almost never lost on a real machine. It takes a seed,
     * or a search, to act on a run's first few events.
     */
    QUIET_EVENTS = 8,

    SLICES_PER_SPIN_TEST = 8,
    MEAN_WHILE_SPINNING = 512,
};

/* Each loop of up to 36 instructions goes round a whole number of times in one of these. */
static const uint64_t spin_test_lengths[] = {5040, 3432, 3876, 3450, 4320, 3596};

static uint64_t draw(TimeSlicing *slicing, uint64_t bound)
{
    return random_below(&slicing->random, bound);
}

void time_slices_start(Scheduler *scheduler)
{
    /* The complement keeps this apart from the guest's own random numbers. */
    scheduler->slicing = (TimeSlicing){.random = ~scheduler->options.seed, .mean = LONGEST_MEAN};
}

/* A run under a policy draws nothing but the lengths of its time slices, so that it depends on them
 * alone. */
void time_slices_start_for_policy(Scheduler *scheduler)
{
    scheduler->slicing = (TimeSlicing){.mean = FIRST_MEAN_UNDER_POLICY};
}

static uint64_t draw_length(TimeSlicing *slicing)
{
    return slicing->mean / 2 + draw(slicing, slicing->mean);
}

static void lengthen(TimeSlicing *slicing)
{
    slicing->mean = min_u64(slicing->mean + slicing->mean / GROWTH, LONGEST_MEAN);
}

static bool has_fixed_time_slices(const Scheduler *scheduler)
{
    return scheduler->calls.fixed_time_slice && !scheduler->policy_state.is_on;
}

void time_slice_begin(Scheduler *scheduler, TaskSchedule *task)
{
    task->time_slice_left = has_fixed_time_slices(scheduler) ? scheduler->calls.fixed_time_slice
                                                             : draw_length(&scheduler->slicing);
    task->is_in_spin_test = false;
}

uint64_t scheduler_core_time_slice(Scheduler *scheduler)
{
    if (scheduler->policy_state.is_on)
        return LONGEST_MEAN;
    lengthen(&scheduler->slicing);
    return draw_length(&scheduler->slicing);
}

/*
 * A thread that spins on a flag or a lock wastes the rest of its time slice. So some time slices go
 * on a little longer, and if the registers are then as they were, time slices become short again.
 */
bool time_slice_is_extended(Scheduler *scheduler, TaskSchedule *task)
{
    TimeSlicing *slicing = &scheduler->slicing;
    const Registers *regs = &task->task.thread->regs;
    if (has_fixed_time_slices(scheduler))
        return false;
    if (task->is_in_spin_test) {
        const bool spins = regs->pc == slicing->tested_pc &&
                           memcmp(regs->r, slicing->tested_registers, sizeof regs->r) == 0;
        if (spins)
            slicing->mean = min_u64(slicing->mean, MEAN_WHILE_SPINNING);
        else
            slicing->spin_test = (slicing->spin_test + 1) % COUNT_OF(spin_test_lengths);
        return false;
    }
    lengthen(slicing);
    if (slicing->mean < MEAN_WHILE_SPINNING ||
        (slicing->expired++ && draw(slicing, SLICES_PER_SPIN_TEST)))
        return false;
    slicing->tested_pc = regs->pc;
    memcpy(slicing->tested_registers, regs->r, sizeof regs->r);
    task->is_in_spin_test = true;
    task->time_slice_left = spin_test_lengths[slicing->spin_test];
    return true;
}

/* Counts an event, and says whether to act on it. */
static bool acts_on(TimeSlicing *slicing, uint64_t *count, uint64_t rarest)
{
    return draw(slicing, min_u64(1 + (*count)++ / EVENTS_PER_STEP, rarest)) == 0;
}

static bool is_quiet(const Scheduler *scheduler)
{
    const TimeSlicing *slicing = &scheduler->slicing;
    return !scheduler->options.has_seed && slicing->starts + slicing->wakes <= QUIET_EVENTS;
}

static void cut_time_slice(TimeSlicing *slicing, TaskSchedule *task)
{
    const uint64_t range = (uint64_t)SHORTEST_CUT_RANGE << draw(slicing, CUT_OCTAVES);
    task->time_slice_left = 1 + draw(slicing, range);
    task->is_in_spin_test = false;
}

/* Has the running task and one that has just become ready overlap, as they would on two cores. */
static void overlap(Scheduler *scheduler, TaskSchedule *newcomer)
{
    TimeSlicing *slicing = &scheduler->slicing;
    TaskSchedule *running = scheduler->running;
    if (is_quiet(scheduler) || has_fixed_time_slices(scheduler))
        return;
    if (running && draw(slicing, 3) == 0)
        cut_time_slice(slicing, running);
    if (draw(slicing, 2))
        cut_time_slice(slicing, newcomer);
    if (draw(slicing, 2))
        return;
    /* It overtakes the others that are ready, and perhaps the one that is running. */
    heap_move_ahead(&scheduler->ready, newcomer->ready_slot);
    if (running && running->ready_slot && draw(slicing, 2))
        heap_move_ahead(&scheduler->ready, running->ready_slot);
}

void time_slices_note_start(Scheduler *scheduler, TaskSchedule *task)
{
    TimeSlicing *slicing = &scheduler->slicing;
    if (scheduler->policy_state.is_on || !acts_on(slicing, &slicing->starts, RAREST_START))
        return;
    slicing->mean = is_quiet(scheduler) ? FIRST_MEAN_WITHOUT_SEED
                                        : FIRST_MEAN << draw(slicing, FIRST_MEAN_OCTAVES);
    time_slice_begin(scheduler, task);
    if (scheduler->running)
        time_slice_begin(scheduler, scheduler->running);
    overlap(scheduler, task);
}

void time_slices_note_wake(Scheduler *scheduler, TaskSchedule *task)
{
    TimeSlicing *slicing = &scheduler->slicing;
    if (!scheduler->policy_state.is_on && acts_on(slicing, &slicing->wakes, RAREST_WAKE))
        overlap(scheduler, task);
}
