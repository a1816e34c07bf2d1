/* Plays the turns that a director chooses, and tells it when a task reaches a point. */
#include "hle/sched/internal.h"

#include "core/arch/classify.h"
#include "core/base/containers.h"
#include "core/machine/tool.h"

/* The data of the tool that watches the points. */
typedef struct Points {
    struct {
        GuestAddr key;
    } * places; /* an stb_ds set, whose order numbers them */
} Points;

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    Points *points = tool->data;
    if (encoding_is_svc(instruction->isa, instruction->encoding) ||
        hmgeti(points->places, instruction->address) >= 0)
        tool_probe_instruction(tool, probes);
}

static size_t number_point(Points *points, GuestAddr pc)
{
    const ptrdiff_t number = hmgeti(points->places, pc);
    if (number >= 0)
        return number;
    hmputs(points->places, (typeof(*points->places)){pc});
    return hmlenu(points->places) - 1;
}

static uint64_t count_visit(Scheduler *scheduler, TaskSchedule *task, Points *points, GuestAddr pc)
{
    const size_t number = number_point(points, pc);
    if (number >= task->visit_room) {
        task->visit_room = hmlenu(points->places);
        task->visits =
            arena_resize(scheduler->arena, task->visits, task->visit_room * sizeof *task->visits);
    }
    return ++task->visits[number];
}

static void before_instruction(Tool *tool, GuestThread *thread)
{
    Scheduler *scheduler = (Scheduler *)tool->argument;
    DirectorState *direction = &scheduler->direction;
    TaskSchedule *task = direction->holder;
    /* The debugger runs the machine too, through its history, and may start an instruction anew. */
    if (!task || !scheduler->runs_guest)
        return;
    const uint64_t moment = machine_thread_instructions(tool->machine, thread) + 1;
    if (task->visited_at == moment)
        return;
    task->visited_at = moment;

    const GuestAddr pc = thread->regs.pc;
    const uint64_t visit = count_visit(scheduler, task, tool->data, pc);
    if (!direction->director.stops_at(direction->director.context, &task->task, pc, visit))
        return;
    direction->turn.turn.stop = pc;
    direction->turn.turn.count = visit;
    direction->turn.was_usual = false;
    scheduler->in_slice = false;
    tool_stop_before_instruction(tool);
}

static void stop(Tool *tool)
{
    Points *points = tool->data;
    hmfree(points->places);
}

static const ToolType points_tool = {
    "schedule-points",
    .data_size = sizeof(Points),
    .events = {.translating = translating, .before_instruction = before_instruction, .stop = stop},
};

static Points *points_of(Scheduler *scheduler)
{
    const Tool *tool = machine_tool(scheduler->machine, &points_tool);
    return (tool ? tool : machine_attach(scheduler->machine, &points_tool, scheduler))->data;
}

void scheduler_add_point(Scheduler *scheduler, GuestAddr pc)
{
    Points *points = points_of(scheduler);
    const size_t known = hmlenu(points->places);
    if (number_point(points, pc) == known)
        machine_retranslate(scheduler->machine, pc);
}

void scheduler_clear_points(Scheduler *scheduler)
{
    Tool *tool = machine_tool(scheduler->machine, &points_tool);
    if (tool)
        machine_detach(tool);
}

void scheduler_direct(Scheduler *scheduler, const Director *director)
{
    points_of(scheduler);
    scheduler->direction.director = *director;
}

void scheduler_observe_turns(Scheduler *scheduler, TurnObserver *observer, void *context)
{
    scheduler->direction.observer = observer;
    scheduler->direction.observer_context = context;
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
    DirectorState *direction = &scheduler->direction;
    Choices *choices = &direction->choices;
    const Heap *ready = &scheduler->ready;
    if (direction->choice_capacity < ready->capacity) {
        direction->choice_capacity = ready->capacity;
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

static void report_turn(const DirectorState *direction)
{
    if (direction->observer)
        direction->observer(direction->observer_context, &direction->turn);
}

void direction_end_turn(Scheduler *scheduler, TurnEnd end)
{
    DirectorState *direction = &scheduler->direction;
    TaskSchedule *task = direction->holder;
    if (!task)
        return;
    task->queued_at = ++scheduler->queue_sequence;
    direction->holder = NULL;
    direction->turn.end = end;
    if (end == TURN_THREAD_ENDS)
        direction->turn.thread = NULL;
    report_turn(direction);
}

static void pass_time(Scheduler *scheduler, uint64_t duration_ns)
{
    DirectorState *direction = &scheduler->direction;
    direction->turn = (PlayedTurn){{TURN_OF_CLOCK, .count = 1}, .passed_ns = duration_ns};
    report_turn(direction);
    host_skip_to(scheduler->host, host_monotonic_ns(scheduler->host) + duration_ns);
    waits_check(scheduler);
}

TaskSchedule *direction_next_task(Scheduler *scheduler)
{
    DirectorState *direction = &scheduler->direction;
    TaskSchedule *task = direction->holder;
    if (task && direction->turn.turn.stop)
        direction_end_turn(scheduler, TURN_STOPPED);
    else if (task && !may_run(scheduler, task))
        direction_end_turn(scheduler, TURN_OUTRANKED);
    else if (task && task->turn_left == 0 && !turn_goes_on(scheduler, task))
        direction_end_turn(scheduler, TURN_EXPIRED);
    if (direction->holder)
        return task;

    const Choices *choices = scheduler_choices(scheduler);
    Task *chosen = direction->director.choose(direction->director.context, choices);
    if (!chosen) {
        pass_time(scheduler, choices->next_timer_ns);
        return NULL;
    }
    direction->turn = (PlayedTurn){{TURN_OF_THREAD, chosen->thread->id, .count = 1},
                                   .was_usual = chosen == choices->tasks[0],
                                   .thread = chosen->thread};
    turn_begin(scheduler, chosen->schedule);
    return direction->holder = chosen->schedule;
}
