#include "core/tools/profile/timeline.h"

#include "core/base/containers.h"
#include "core/machine/execution.h"

enum {
    FIRST_PERIOD = 64
};

Timeline *timeline_create(void)
{
    Timeline *timeline = NEW(Timeline);
    timeline->period = FIRST_PERIOD;
    return timeline;
}

void timeline_destroy(Timeline *timeline)
{
    if (timeline)
        arrfree(timeline->series);
    free(timeline);
}

uint64_t timeline_period_end(const Timeline *timeline)
{
    return (timeline->count + 1) * timeline->period;
}

/* Declared stacks keep their order in the list, and never leave it. */
static void add_new_stacks(Timeline *timeline, const Stacks *stacks)
{
    size_t declared = 0;
    for (size_t i = 0; i < stacks_count(stacks) && arrlenu(timeline->series) < MAX_DEPTH_SERIES;
         i++) {
        Stack *stack = (Stack *)stacks_at(stacks, i);
        if (stack_spec(stack)->kind != STACK_OTHER && declared++ == arrlenu(timeline->series))
            arrput(timeline->series, (DepthSeries){.stack = stack});
    }
}

static void join_pairs(Timeline *timeline)
{
    for (size_t i = 0; i < arrlenu(timeline->series); i++) {
        uint64_t *depths = timeline->series[i].depths;
        for (size_t k = 0; k < MAX_PERIODS; k++)
            depths[k] = k < MAX_PERIODS / 2 ? max_u64(depths[2 * k], depths[2 * k + 1]) : 0;
    }
    timeline->count /= 2;
    timeline->period *= 2;
}

void timeline_end_period(Timeline *timeline, const Machine *machine)
{
    add_new_stacks(timeline, machine->stacks);
    for (size_t i = 0; i < arrlenu(timeline->series); i++) {
        DepthSeries *series = &timeline->series[i];
        const GuestThread *thread =
            machine_thread_with_id(machine, stack_spec(series->stack)->thread);
        bool is_on_it = thread && thread->tracking->stack == series->stack;
        series->depths[timeline->count] =
            stack_end_period(series->stack, is_on_it ? thread->tracking->sp : 0);
    }
    if (++timeline->count == MAX_PERIODS)
        join_pairs(timeline);
}
