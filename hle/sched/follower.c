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

/* A turn that cannot be played is passed over, which is what reducing a schedule relies on. */
static Task *choose(void *context, const Choices *choices)
{
    Follower *follower = context;
    follower->has_left |= follower->stopping != NULL;
    follower->stopping = NULL;
    for (; !follower->defaults_left && follower->next < arrlenu(follower->schedule);) {
        const Turn *turn = &follower->schedule[follower->next++];
        Task *task = turn->kind == TURN_OF_THREAD ? task_of_thread(choices, turn->thread) : NULL;
        if (task || (turn->kind == TURN_OF_CLOCK && choices->next_timer_ns != UINT64_MAX)) {
            follower->stopping = turn->stop ? turn : NULL;
            return task;
        }
        if (turn->kind == TURN_DEFAULT)
            follower->defaults_left = turn->count;
        else
            follower->has_left = true;
    }
    if (follower->defaults_left)
        follower->defaults_left--;
    return choices->tasks[0];
}

static bool stops_at(void *context, Task *task, GuestAddr pc, uint64_t visit)
{
    (void)task;
    Follower *follower = context;
    const Turn *turn = follower->stopping;
    if (!turn || turn->stop != pc || visit < turn->count)
        return false;
    follower->stopping = NULL;
    return true;
}

void scheduler_follow(Scheduler *scheduler, const Turn *schedule)
{
    scheduler->follower = (Follower){.schedule = schedule};
    scheduler_set_policy(scheduler, &(SchedulingPolicy){&scheduler->follower, choose, stops_at});
    for (size_t i = 0; i < arrlenu(schedule); i++) {
        if (schedule[i].stop)
            scheduler_add_scheduling_point(scheduler, schedule[i].stop);
    }
}

bool scheduler_left_schedule(const Scheduler *scheduler)
{
    const Follower *follower = &scheduler->follower;
    for (size_t i = follower->next; i < arrlenu(follower->schedule); i++) {
        if (follower->schedule[i].kind != TURN_DEFAULT)
            return true;
    }
    return follower->has_left || follower->stopping;
}
