/* Executes the intervals that a policy chooses, and tells it when a task reaches a scheduling
 * point. */
#include "hle/sched/internal.h"

#include "core/arch/classify.h"
#include "core/base/containers.h"
#include "core/machine/tool.h"

/* The data of the tool that watches the scheduling points. */
typedef struct SchedulingPoints {
    struct {
        GuestAddr key;
    } * addresses; /* an stb_ds set, whose order numbers them */
} SchedulingPoints;

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    SchedulingPoints *points = tool->data;
    if (encoding_is_svc(instruction->isa, instruction->encoding) ||
        hmgeti(points->addresses, instruction->address) >= 0)
        tool_probe_instruction(tool, probes);
}

static size_t number_point(SchedulingPoints *points, GuestAddr pc)
{
    const ptrdiff_t number = hmgeti(points->addresses, pc);
    if (number >= 0)
        return number;
    hmputs(points->addresses, (typeof(*points->addresses)){pc});
    return hmlenu(points->addresses) - 1;
}

static uint64_t count_visit(Scheduler *scheduler, TaskSchedule *task, SchedulingPoints *points,
                            GuestAddr pc)
{
    const size_t number = number_point(points, pc);
    if (number >= task->visit_room) {
        task->visit_room = hmlenu(points->addresses);
        task->visits =
            arena_resize(scheduler->arena, task->visits, task->visit_room * sizeof *task->visits);
    }
    return ++task->visits[number];
}

static void before_instruction(Tool *tool, GuestThread *thread)
{
    Scheduler *scheduler = (Scheduler *)tool->argument;
    PolicyState *state = &scheduler->policy_state;
    TaskSchedule *task = state->interval_owner;
    /* The debugger runs the machine too, through its history, and may start an instruction anew. */
    if (!task || !scheduler->runs_guest)
        return;
    const uint64_t moment = machine_thread_instructions(tool->machine, thread) + 1;
    if (task->visited_at == moment)
        return;
    task->visited_at = moment;

    const GuestAddr pc = thread->regs.pc;
    const uint64_t visit = count_visit(scheduler, task, tool->data, pc);
    if (!state->policy.stops_at(state->policy.context, &task->task, pc, visit))
        return;
    state->interval.interval.stop = pc;
    state->interval.interval.count = visit;
    state->interval.was_default = false;
    scheduler->in_burst = false;
    tool_stop_before_instruction(tool);
}

static void stop(Tool *tool)
{
    SchedulingPoints *points = tool->data;
    hmfree(points->addresses);
}

static const ToolType points_tool = {
    "schedule-points",
    .data_size = sizeof(SchedulingPoints),
    .events = {.translating = translating, .before_instruction = before_instruction, .stop = stop},
};

static SchedulingPoints *points_of(Scheduler *scheduler)
{
    const Tool *tool = machine_tool(scheduler->machine, &points_tool);
    return (tool ? tool : machine_attach(scheduler->machine, &points_tool, scheduler))->data;
}

void scheduler_add_scheduling_point(Scheduler *scheduler, GuestAddr pc)
{
    SchedulingPoints *points = points_of(scheduler);
    const size_t known = hmlenu(points->addresses);
    if (number_point(points, pc) == known)
        machine_retranslate(scheduler->machine, pc);
}

void scheduler_clear_scheduling_points(Scheduler *scheduler)
{
    Tool *tool = machine_tool(scheduler->machine, &points_tool);
    if (tool)
        machine_detach(tool);
}

void scheduler_set_policy(Scheduler *scheduler, const SchedulingPolicy *policy)
{
    points_of(scheduler);
    scheduler->policy_state.policy = *policy;
}

void scheduler_observe_intervals(Scheduler *scheduler, IntervalObserver *observer, void *context)
{
    scheduler->policy_state.observer = observer;
    scheduler->policy_state.observer_context = context;
}

/* Whether the priorities let a ready task run now. */
static bool may_run(const Scheduler *scheduler, const TaskSchedule *task)
{
    const TaskSchedule *first = heap_first(&scheduler->ready);
    if (first->core == ANY_CORE || task->core == ANY_CORE)
        return task->priority == first->priority;
    return task == first_on_core(scheduler, task->core);
}

const Choices *scheduler_choices(Scheduler *scheduler)
{
    PolicyState *state = &scheduler->policy_state;
    Choices *choices = &state->choices;
    const Heap *ready = &scheduler->ready;
    if (state->choice_capacity < ready->capacity) {
        state->choice_capacity = ready->capacity;
        choices->tasks =
            arena_resize(scheduler->arena, choices->tasks, ready->capacity * sizeof(Task *));
    }
    choices->count = 0;
    for (size_t i = 1; i <= ready->count; i++) {
        TaskSchedule *task = ready->entries[i].member;
        if (!may_run(scheduler, task))
            continue;
        Task **place = &choices->tasks[choices->count++];
        if (place != choices->tasks && task->queued_at < choices->tasks[0]->schedule->queued_at) {
            *place = choices->tasks[0];
            place = choices->tasks;
        }
        *place = &task->task;
    }
    const Timer *timer = heap_first(&scheduler->timers);
    choices->next_timer_ns = UINT64_MAX;
    if (timer && ready->count < arrlenu(scheduler->machine->threads) &&
        host_is_seeded(scheduler->host))
        choices->next_timer_ns =
            timer->deadline - min_u64(timer->deadline, host_monotonic_ns(scheduler->host));
    return choices;
}

static void report_interval(const PolicyState *state)
{
    if (state->observer)
        state->observer(state->observer_context, &state->interval);
}

void policy_end_interval(Scheduler *scheduler, IntervalEnd end)
{
    PolicyState *state = &scheduler->policy_state;
    TaskSchedule *task = state->interval_owner;
    if (!task)
        return;
    task->queued_at = ++scheduler->queue_sequence;
    state->interval_owner = NULL;
    state->interval.end = end;
    if (end == INTERVAL_THREAD_ENDS)
        state->interval.thread = NULL;
    report_interval(state);
}

static void pass_time(Scheduler *scheduler, uint64_t duration_ns)
{
    PolicyState *state = &scheduler->policy_state;
    state->interval = (ExecutedInterval){{INTERVAL_OF_CLOCK, .count = 1}, .passed_ns = duration_ns};
    report_interval(state);
    host_skip_to(scheduler->host, host_monotonic_ns(scheduler->host) + duration_ns);
    waits_check(scheduler);
}

TaskSchedule *policy_next_task(Scheduler *scheduler)
{
    PolicyState *state = &scheduler->policy_state;
    TaskSchedule *task = state->interval_owner;
    if (task && state->interval.interval.stop)
        policy_end_interval(scheduler, INTERVAL_STOPPED);
    else if (task && !may_run(scheduler, task))
        policy_end_interval(scheduler, INTERVAL_OUTRANKED);
    else if (task && task->time_slice_left == 0 && !time_slice_is_extended(scheduler, task))
        policy_end_interval(scheduler, INTERVAL_EXPIRED);
    if (state->interval_owner)
        return task;

    const Choices *choices = scheduler_choices(scheduler);
    Task *chosen = state->policy.choose(state->policy.context, choices);
    if (!chosen) {
        pass_time(scheduler, choices->next_timer_ns);
        return NULL;
    }
    state->interval = (ExecutedInterval){{INTERVAL_OF_THREAD, chosen->thread->id, .count = 1},
                                         .was_default = chosen == choices->tasks[0],
                                         .thread = chosen->thread};
    time_slice_begin(scheduler, chosen->schedule);
    return state->interval_owner = chosen->schedule;
}
