/* Tasks, and the order in which the ready ones run. */
#include "hle/sched/internal.h"

#include <limits.h>

static uint64_t key_of(const TaskSchedule *task)
{
    return (int64_t)task->priority - INT_MIN;
}

void task_make_ready(Scheduler *scheduler, TaskSchedule *task)
{
    if (!scheduler->policy_state.is_on)
        time_slice_begin(scheduler, task);
    task->queued_at = ++scheduler->queue_sequence;
    heap_put(&scheduler->ready, scheduler->arena, task, &task->ready_slot, key_of(task));
    scheduler->in_burst = false;
}

TaskSchedule *first_on_core(const Scheduler *scheduler, int core)
{
    const HeapEntry *first = NULL;
    for (size_t i = 1; i <= scheduler->ready.count; i++) {
        const HeapEntry *entry = &scheduler->ready.entries[i];
        if (((TaskSchedule *)entry->member)->core == core &&
            (!first || heap_precedes(entry, first)))
            first = entry;
    }
    return first ? first->member : NULL;
}

Task *scheduler_spawn(Scheduler *scheduler, void *owner, int priority)
{
    TaskSchedule *task = ARENA_NEW(scheduler->arena, TaskSchedule);
    task->task = (Task){machine_add_thread(scheduler->machine), owner, task};
    task->scheduler = scheduler;
    task->priority = priority;
    task->core = ANY_CORE;
    const bool is_first = TAILQ_EMPTY(&scheduler->tasks);
    if (!is_first && scheduler->policy_state.policy.choose && !scheduler->policy_state.is_on) {
        scheduler->policy_state.is_on = true;
        time_slices_start_for_policy(scheduler);
    }
    TAILQ_INSERT_TAIL(&scheduler->tasks, task, link);
    task_make_ready(scheduler, task);
    if (!is_first)
        time_slices_note_start(scheduler, task);
    return &task->task;
}

void scheduler_remove(Scheduler *scheduler, Task *task)
{
    TaskSchedule *schedule = task->schedule;
    if (scheduler->policy_state.interval_owner == schedule)
        policy_end_interval(scheduler, INTERVAL_THREAD_ENDS);
    task_cancel_wait(scheduler, schedule);
    heap_remove(&scheduler->ready, &schedule->ready_slot);
    TAILQ_REMOVE(&scheduler->tasks, schedule, link);
    if (scheduler->running == schedule)
        scheduler->running = NULL;
    scheduler->in_burst = false;
    machine_remove_thread(scheduler->machine, task->thread);
    arena_free(scheduler->arena, schedule->visits);
    arena_free(scheduler->arena, schedule);
}

void scheduler_set_priority(Scheduler *scheduler, Task *task, int priority)
{
    if (task->schedule->priority == priority)
        return;
    task->schedule->priority = priority;
    if (!task_is_waiting(task))
        heap_change_key(&scheduler->ready, task->schedule->ready_slot, key_of(task->schedule));
    scheduler->in_burst = false;
}

void scheduler_pin(Task *task, int core)
{
    task->schedule->core = core;
}

void scheduler_yield(Scheduler *scheduler, Task *task)
{
    if (scheduler->policy_state.interval_owner == task->schedule)
        policy_end_interval(scheduler, INTERVAL_YIELDS);
    if (!task_is_waiting(task))
        task_make_ready(scheduler, task->schedule);
}

void scheduler_hand_over(Scheduler *scheduler, Task *task)
{
    policy_end_interval(scheduler, INTERVAL_OUTRANKED);
    task->schedule->queued_at = 0;
    heap_move_ahead(&scheduler->ready, task->schedule->ready_slot);
    scheduler->in_burst = false;
}

bool task_is_waiting(const Task *task)
{
    return task->schedule->ready_slot == 0;
}

Task *scheduler_current(const Scheduler *scheduler)
{
    return scheduler->running ? &scheduler->running->task : NULL;
}

void scheduler_forked(Scheduler *scheduler, Task *survivor)
{
    machine_in_child(scheduler->machine);
    host_forked(scheduler->host);
    /* A schedule is about the first process alone. */
    scheduler->policy_state = (PolicyState){0};
    scheduler->cursor = (ScheduleCursor){0};
    for (TaskSchedule *task = TAILQ_FIRST(&scheduler->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        if (task->helper) {
            helper_call_abandon(task->helper);
            task->helper = NULL;
            TAILQ_REMOVE(&scheduler->outside, task, outside_link);
        }
        if (&task->task != survivor)
            scheduler_remove(scheduler, &task->task);
    }
}
