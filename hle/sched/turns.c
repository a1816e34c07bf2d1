/*
 * How long a turn lasts. On several cores, threads interleave at every scale, and most of all just
 * after one starts or wakes another. Long turns would hide the bugs that this brings out, and short
 * ones cost time. So turns start short and grow, and are cut at some of those moments.
 *
 * Every length is drawn at random, or a loop whose length divides the quantum would always be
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
    /* A director ends turns itself, so these only get a run past a thread that spins. */
    FIRST_DIRECTED_MEAN = 1 << 17,
    /* Each turn that expires makes the next ones longer by this fraction. */
    GROWTH = 12,

    /* A cut leaves a turn from 1 to 2048 instructions. */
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

    TURNS_PER_SPIN_TEST = 8,
    MEAN_WHILE_SPINNING = 512,
};

/* Each loop of up to 36 instructions goes round a whole number of times in one of these. */
static const uint64_t spin_test_lengths[] = {5040, 3432, 3876, 3450, 4320, 3596};

static uint64_t draw(Pacing *pacing, uint64_t bound)
{
    return random_below(&pacing->random, bound);
}

void turns_start(Scheduler *scheduler)
{
    /* The complement keeps this apart from the guest's own random numbers. */
    scheduler->pacing = (Pacing){.random = ~scheduler->options.seed, .mean = LONGEST_MEAN};
}

/* A directed run draws nothing but the lengths of its turns, so that it depends on them alone. */
void turns_start_directed(Scheduler *scheduler)
{
    scheduler->pacing = (Pacing){.mean = FIRST_DIRECTED_MEAN};
}

static uint64_t draw_length(Pacing *pacing)
{
    return pacing->mean / 2 + draw(pacing, pacing->mean);
}

static void lengthen(Pacing *pacing)
{
    pacing->mean = min_u64(pacing->mean + pacing->mean / GROWTH, LONGEST_MEAN);
}

static bool takes_fixed_turns(const Scheduler *scheduler)
{
    return scheduler->calls.quantum && !scheduler->direction.is_on;
}

void turn_begin(Scheduler *scheduler, TaskSchedule *task)
{
    task->turn_left =
        takes_fixed_turns(scheduler) ? scheduler->calls.quantum : draw_length(&scheduler->pacing);
    task->is_in_spin_test = false;
}

uint64_t scheduler_core_turn(Scheduler *scheduler)
{
    if (scheduler->direction.is_on)
        return LONGEST_MEAN;
    lengthen(&scheduler->pacing);
    return draw_length(&scheduler->pacing);
}

/*
 * A thread that spins on a flag or a lock wastes the rest of its turn. So some turns go on a little
 * longer, and if the registers are then as they were, turns become short again.
 */
bool turn_goes_on(Scheduler *scheduler, TaskSchedule *task)
{
    Pacing *pacing = &scheduler->pacing;
    const Registers *regs = &task->task.thread->regs;
    if (takes_fixed_turns(scheduler))
        return false;
    if (task->is_in_spin_test) {
        const bool spins = regs->pc == pacing->tested_pc &&
                           memcmp(regs->r, pacing->tested_registers, sizeof regs->r) == 0;
        if (spins)
            pacing->mean = min_u64(pacing->mean, MEAN_WHILE_SPINNING);
        else
            pacing->spin_test = (pacing->spin_test + 1) % COUNT_OF(spin_test_lengths);
        return false;
    }
    lengthen(pacing);
    if (pacing->mean < MEAN_WHILE_SPINNING ||
        (pacing->expired++ && draw(pacing, TURNS_PER_SPIN_TEST)))
        return false;
    pacing->tested_pc = regs->pc;
    memcpy(pacing->tested_registers, regs->r, sizeof regs->r);
    task->is_in_spin_test = true;
    task->turn_left = spin_test_lengths[pacing->spin_test];
    return true;
}

/* Counts an event, and says whether to act on it. */
static bool acts_on(Pacing *pacing, uint64_t *count, uint64_t rarest)
{
    return draw(pacing, min_u64(1 + (*count)++ / EVENTS_PER_STEP, rarest)) == 0;
}

static bool is_quiet(const Scheduler *scheduler)
{
    const Pacing *pacing = &scheduler->pacing;
    return !scheduler->options.has_seed && pacing->starts + pacing->wakes <= QUIET_EVENTS;
}

static void cut_turn(Pacing *pacing, TaskSchedule *task)
{
    const uint64_t range = (uint64_t)SHORTEST_CUT_RANGE << draw(pacing, CUT_OCTAVES);
    task->turn_left = 1 + draw(pacing, range);
    task->is_in_spin_test = false;
}

/* Has the running task and one that has just become ready overlap, as they would on two cores. */
static void overlap(Scheduler *scheduler, TaskSchedule *newcomer)
{
    Pacing *pacing = &scheduler->pacing;
    TaskSchedule *running = scheduler->running;
    if (is_quiet(scheduler) || takes_fixed_turns(scheduler))
        return;
    if (running && draw(pacing, 3) == 0)
        cut_turn(pacing, running);
    if (draw(pacing, 2))
        cut_turn(pacing, newcomer);
    if (draw(pacing, 2))
        return;
    /* It overtakes the others that are ready, and perhaps the one that is running. */
    heap_move_ahead(&scheduler->ready, newcomer->ready_slot);
    if (running && running->ready_slot && draw(pacing, 2))
        heap_move_ahead(&scheduler->ready, running->ready_slot);
}

void turns_note_start(Scheduler *scheduler, TaskSchedule *task)
{
    Pacing *pacing = &scheduler->pacing;
    if (scheduler->direction.is_on || !acts_on(pacing, &pacing->starts, RAREST_START))
        return;
    pacing->mean = is_quiet(scheduler) ? FIRST_MEAN_WITHOUT_SEED
                                       : FIRST_MEAN << draw(pacing, FIRST_MEAN_OCTAVES);
    turn_begin(scheduler, task);
    if (scheduler->running)
        turn_begin(scheduler, scheduler->running);
    overlap(scheduler, task);
}

void turns_note_wake(Scheduler *scheduler, TaskSchedule *task)
{
    Pacing *pacing = &scheduler->pacing;
    if (!scheduler->direction.is_on && acts_on(pacing, &pacing->wakes, RAREST_WAKE))
        overlap(scheduler, task);
}
