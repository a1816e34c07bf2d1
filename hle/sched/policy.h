/*
 * A scheduling policy decides which thread runs, in place of the scheduler: it follows a written
 * schedule, or searches for one. A scheduling point is an instruction before which it may preempt.
 *
 * A policy takes over when the program starts its second thread. It can only choose among the tasks
 * that the guest system's priorities allow.
 */
#pragma once

#include "hle/sched/schedule.h"
#include "hle/sched/scheduler.h"

/* What could happen next. It holds until the guest runs again. */
typedef struct Choices {
    Task **tasks; /* the first is the default choice: it has waited longest */
    size_t count;
    /* How far off the next timer is, if some task is waiting; otherwise UINT64_MAX. */
    uint64_t next_timer_ns;
} Choices;

typedef struct SchedulingPolicy {
    void *context;
    /* One of the tasks, or NULL to let time pass until the next timer. */
    Task *(*choose)(void *context, const Choices *choices);
    /*
     * The task is about to execute a scheduling point, for the `visit`th time since the policy took
     * over. True ends its interval before the instruction.
     */
    bool (*stops_at)(void *context, Task *task, GuestAddr pc, uint64_t visit);
} SchedulingPolicy;

typedef enum IntervalEnd {
    INTERVAL_STOPPED, /* at a scheduling point, by the policy */
    INTERVAL_WAITS,
    INTERVAL_YIELDS,
    INTERVAL_EXPIRED,
    INTERVAL_OUTRANKED, /* a more urgent task became ready */
    INTERVAL_THREAD_ENDS,
    INTERVAL_RUN_ENDS,
} IntervalEnd;

typedef struct ExecutedInterval {
    ScheduleInterval interval; /* of a thread or of the clock; following it repeats the interval */
    bool was_default;          /* the default choice, and not stopped */
    IntervalEnd end;           /* for a thread's interval */
    const GuestThread *thread; /* NULL for the clock's, or if the thread is gone */
    uint64_t passed_ns;        /* in the clock's interval */
} ExecutedInterval;

typedef void IntervalObserver(void *context, const ExecutedInterval *executed);

/*
 * Call these before the second thread starts. A reset of the arena takes them back. The policy
 * and the schedule are not copied.
 */
void scheduler_set_policy(Scheduler *scheduler, const SchedulingPolicy *policy);
void scheduler_follow(Scheduler *scheduler, const ScheduleInterval *schedule);
void scheduler_observe_intervals(Scheduler *scheduler, IntervalObserver *observer, void *context);

/* Whether an interval of the schedule could not be executed as it is written. */
bool scheduler_left_schedule(const Scheduler *scheduler);

/* Between runs: makes an instruction a scheduling point, as each system call is. Resets keep it. */
void scheduler_add_scheduling_point(Scheduler *scheduler, GuestAddr pc);
/* Leaves only the system calls. Call it just after a reset, and then set a policy. */
void scheduler_clear_scheduling_points(Scheduler *scheduler);

/* For `stops_at`. */
const Choices *scheduler_choices(Scheduler *scheduler);
