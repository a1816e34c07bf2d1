/*
 * Lets something other than the scheduler decide whose turn it is: a written schedule, or a search
 * for one. A director takes over when the program starts its second thread. It can only choose
 * among the tasks that the guest system's priorities allow.
 */
#pragma once

#include "hle/sched/schedule.h"
#include "hle/sched/scheduler.h"

/* What could happen next. It holds until the guest runs again. */
typedef struct Choices {
    Task **tasks; /* the first is the usual choice: it has waited longest */
    size_t count;
    /* How far off the next timer is, if some task is waiting; otherwise UINT64_MAX. */
    uint64_t next_timer_ns;
} Choices;

typedef struct Director {
    void *context;
    /* One of the tasks, or NULL to let time pass until the next timer. */
    Task *(*choose)(void *context, const Choices *choices);
    /*
     * The task is about to execute a point, for the `visit`th time since the director took over.
     * True ends its turn before the instruction.
     */
    bool (*stops_at)(void *context, Task *task, GuestAddr point, uint64_t visit);
} Director;

typedef enum TurnEnd {
    TURN_STOPPED, /* at a point, by the director */
    TURN_WAITS,
    TURN_YIELDS,
    TURN_EXPIRED,
    TURN_OUTRANKED, /* a more urgent task became ready */
    TURN_THREAD_ENDS,
    TURN_RUN_ENDS,
} TurnEnd;

typedef struct PlayedTurn {
    Turn turn;                 /* of a thread or of the clock; following it repeats the turn */
    bool was_usual;            /* the usual choice, and not stopped */
    TurnEnd end;               /* for a thread's turn */
    const GuestThread *thread; /* NULL for the clock's, or if the thread is gone */
    uint64_t passed_ns;        /* in the clock's turn */
} PlayedTurn;

typedef void TurnObserver(void *context, const PlayedTurn *played);

/*
 * Call these before the second thread starts. A reset of the arena takes them back. The director
 * and the schedule are not copied.
 */
void scheduler_direct(Scheduler *scheduler, const Director *director);
void scheduler_follow(Scheduler *scheduler, const Turn *schedule);
void scheduler_observe_turns(Scheduler *scheduler, TurnObserver *observer, void *context);

/* Whether a turn of the schedule could not be played as it is written. */
bool scheduler_left_schedule(const Scheduler *scheduler);

/* Between runs: makes an instruction a point, as every system call is. Resets keep the points. */
void scheduler_add_point(Scheduler *scheduler, GuestAddr pc);
/* Leaves only the system calls. Call it just after a reset, and then set a director. */
void scheduler_clear_points(Scheduler *scheduler);

/* For `stops_at`. */
const Choices *scheduler_choices(Scheduler *scheduler);
