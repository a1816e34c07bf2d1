/* Tasks, and the order in which the ready ones run. */
#include "hle/sched/internal.h"

#include "core/base/random.h"

#include <limits.h>

enum {
    DEFAULT_QUANTUM = 1 << 18,
    QUANTUM_OCTAVES = 8,
};

/*
 * No two turns are alike, or a loop whose length divides the quantum would always be stopped at the
 * same place, such as inside its lock. Without a seed, every run draws the same lengths. Seeded
 * turns range from very short, which brings out races, to about twice the usual.
 */
static uint64_t next_quantum(Scheduler *scheduler)
{
    uint64_t quantum = scheduler->calls.quantum ? scheduler->calls.quantum : DEFAULT_QUANTUM;
    if (!scheduler->options.vary_quanta)
        return quantum - random_below(&scheduler->random, quantum / 4 + 1);
    uint64_t least = max_u64(quantum >> random_below(&scheduler->random, QUANTUM_OCTAVES), 1);
    return least + random_below(&scheduler->random, least);
}

void task_make_ready(Scheduler *scheduler, TaskSchedule *task)
{
    task->turn_left = next_quantum(scheduler);
    heap_put(&scheduler->ready, scheduler->arena, task, &task->ready_slot,
             (int64_t)task->priority - INT_MIN);
    scheduler->in_slice = false;
}

Task *scheduler_spawn(Scheduler *scheduler, void *owner, int priority)
{
    TaskSchedule *task = ARENA_NEW(scheduler->arena, TaskSchedule);
    task->task = (Task){machine_add_thread(scheduler->machine), owner, task};
    task->scheduler = scheduler;
    task->priority = priority;
    TAILQ_INSERT_TAIL(&scheduler->tasks, task, link);
    task_make_ready(scheduler, task);
    return &task->task;
}

void scheduler_remove(Scheduler *scheduler, Task *task)
{
    TaskSchedule *schedule = task->schedule;
    task_cancel_wait(scheduler, schedule);
    heap_remove(&scheduler->ready, &schedule->ready_slot);
    TAILQ_REMOVE(&scheduler->tasks, schedule, link);
    if (scheduler->running == schedule)
        scheduler->running = NULL;
    scheduler->in_slice = false;
    machine_remove_thread(scheduler->machine, task->thread);
    arena_free(scheduler->arena, schedule);
}

void scheduler_set_priority(Scheduler *scheduler, Task *task, int priority)
{
    if (task->schedule->priority == priority)
        return;
    task->schedule->priority = priority;
    scheduler_yield(scheduler, task);
}

void scheduler_yield(Scheduler *scheduler, Task *task)
{
    if (!task_is_waiting(task))
        task_make_ready(scheduler, task->schedule);
}

void scheduler_hand_over(Scheduler *scheduler, Task *task)
{
    heap_move_ahead(&scheduler->ready, task->schedule->ready_slot);
    scheduler->in_slice = false;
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
