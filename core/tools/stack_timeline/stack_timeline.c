/* Ends each run at the end of a period, and notes how deep each stack went within it. */
#include "core/tools/stack_timeline/stack_timeline.h"

#include "core/base/containers.h"
#include "core/explain/report/report.h"
#include "core/machine/stack/tracking.h"

enum {
    FIRST_PERIOD = 64
};

static uint64_t period_end(const Timeline *timeline)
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

static void end_period(Timeline *timeline, Machine *machine)
{
    add_new_stacks(timeline, machine->stacks);
    for (size_t i = 0; i < arrlenu(timeline->series); i++) {
        DepthSeries *series = &timeline->series[i];
        const GuestThread *thread =
            machine_thread_with_id(machine, stack_spec(series->stack)->thread);
        bool is_on_it = thread && machine_thread_stack(machine, thread) == series->stack;
        series->depths[timeline->count] =
            stack_end_period(series->stack, is_on_it ? thread->regs.sp : 0);
    }
    if (++timeline->count == MAX_PERIODS)
        join_pairs(timeline);
}

static void start(Tool *tool)
{
    ((Timeline *)tool->data)->period = FIRST_PERIOD;
}

static void stop(Tool *tool)
{
    arrfree(((Timeline *)tool->data)->series);
}

static void before_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    (void)thread;
    *budget = min_u64(*budget, period_end(tool->data) - tool->machine->instructions);
}

static void after_run(Tool *tool, GuestThread *thread, const Stop *stop)
{
    (void)thread, (void)stop;
    if (tool->machine->instructions >= period_end(tool->data))
        end_period(tool->data, tool->machine);
}

static void add_to_report(Tool *tool, Report *report)
{
    end_period(tool->data, tool->machine);
    report->timeline = tool->data;
}

const ToolType stack_timeline_tool = {
    "stack-timeline",
    .data_size = sizeof(Timeline),
    .events = {.start = start,
               .stop = stop,
               .before_run = before_run,
               .after_run = after_run,
               .add_to_report = add_to_report},
};
