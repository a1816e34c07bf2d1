/* The policy that follows a written schedule. */
#include "hle/sched/internal.h"

#include "core/base/containers.h"

static Task *task_of_thread(const Choices *choices, uint32_t id)
{
    for (size_t i = 0; i < choices->count; i++) {
        if (choices->tasks[i]->thread->id == id)
            return choices->tasks[i];
    }
    return NULL;
}

/*
 * An interval that cannot be executed is passed over, which is what reducing a schedule relies on.
 */
static Task *choose(void *context, const Choices *choices)
{
    ScheduleCursor *cursor = context;
    cursor->has_left |= cursor->stopping != NULL;
    cursor->stopping = NULL;
    for (; !cursor->defaults_left && cursor->next < arrlenu(cursor->schedule);) {
        const ScheduleInterval *interval = &cursor->schedule[cursor->next++];
        Task *task =
            interval->kind == INTERVAL_OF_THREAD ? task_of_thread(choices, interval->thread) : NULL;
        if (task || (interval->kind == INTERVAL_OF_CLOCK && choices->next_timer_ns != UINT64_MAX)) {
            cursor->stopping = interval->stop ? interval : NULL;
            return task;
        }
        if (interval->kind == INTERVAL_DEFAULT)
            cursor->defaults_left = interval->count;
        else
            cursor->has_left = true;
    }
    if (cursor->defaults_left)
        cursor->defaults_left--;
    return choices->tasks[0];
}

static bool stops_at(void *context, Task *task, GuestAddr pc, uint64_t visit)
{
    (void)task;
    ScheduleCursor *cursor = context;
    const ScheduleInterval *interval = cursor->stopping;
    if (!interval || interval->stop != pc || visit < interval->count)
        return false;
    cursor->stopping = NULL;
    return true;
}

void scheduler_follow(Scheduler *scheduler, const ScheduleInterval *schedule)
{
    scheduler->cursor = (ScheduleCursor){.schedule = schedule};
    scheduler_set_policy(scheduler, &(SchedulingPolicy){&scheduler->cursor, choose, stops_at});
    for (size_t i = 0; i < arrlenu(schedule); i++) {
        if (schedule[i].stop)
            scheduler_add_scheduling_point(scheduler, schedule[i].stop);
    }
}

bool scheduler_left_schedule(const Scheduler *scheduler)
{
    const ScheduleCursor *cursor = &scheduler->cursor;
    for (size_t i = cursor->next; i < arrlenu(cursor->schedule); i++) {
        if (cursor->schedule[i].kind != INTERVAL_DEFAULT)
            return true;
    }
    return cursor->has_left || cursor->stopping;
}
