/* What the files of hle/sched share. */
#pragma once

#include "hle/host/waiting.h"
#include "hle/sched/director.h"
#include "hle/sched/heap.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct TaskSchedule {
    Task task;
    Scheduler *scheduler;
    TAILQ_ENTRY(TaskSchedule) link;
    int priority, core;
    size_t ready_slot;  /* 0 while it waits */
    uint64_t turn_left; /* instructions; counted only while others are ready too */
    bool is_in_spin_test;

    /* For a director. */
    uint64_t
        queued_at;    /* when it became ready or its last turn ended, in Scheduler.queue_sequence */
    uint64_t *visits; /* to each point, by its number */
    size_t visit_room;
    uint64_t visited_at; /* the thread's instruction count at its latest point, plus one */

    Timer deadline;
    /* It is in Scheduler.outside while it has descriptors or a helper. */
    TAILQ_ENTRY(TaskSchedule) outside_link;
    struct pollfd *descriptors;
    size_t descriptor_count;
    HelperCall *helper;
    long host_result;
    bool wait_is_over;
} TaskSchedule;

/* What decides the lengths of turns. */
typedef struct Pacing {
    uint64_t random;
    uint64_t mean;                   /* length of a turn, in instructions */
    uint64_t starts, wakes, expired; /* how many there have been */
    size_t spin_test;                /* which length to try next */
    GuestAddr tested_pc;             /* as the latest test for spinning began */
    typeof((Registers){0}.r) tested_registers;
} Pacing;

typedef struct DirectorState {
    Director director;    /* `choose` is NULL if there is none */
    bool is_on;           /* it has taken over */
    TaskSchedule *holder; /* of the turn; NULL between turns */
    PlayedTurn turn;
    Choices choices;
    size_t choice_capacity;
    TurnObserver *observer;
    void *observer_context;
} DirectorState;

/* How far a written schedule has been followed. */
typedef struct Follower {
    const Turn *schedule;
    size_t next;
    uint64_t usual_left;
    const Turn *stopping; /* the turn in hand, until it has reached its stop */
    bool has_left;
} Follower;

/* What a signal handler can ask of the scheduler. */
typedef enum AsyncRequest {
    REQUEST_NOTIFY = 1,
    REQUEST_PAUSE = 2,
    REQUEST_TIMEOUT = 4,
    REQUEST_TERMINATE = 8,
} AsyncRequest;

struct Scheduler {
    Arena *arena;
    Host *host;
    Machine *machine;
    SchedulerOptions options;
    SystemHooks calls;
    void *system;

    TAILQ_HEAD(, TaskSchedule) tasks; /* oldest first */
    TAILQ_HEAD(, TaskSchedule) outside;
    Heap ready; /* by priority; the running task stays in it */
    Heap timers;
    uint64_t queue_sequence;
    Pacing pacing;
    DirectorState direction;
    Follower follower;

    /*
     * A slice is what one task runs with no decision to make. It outlasts pauses and
     * breakpoints, which is why those cannot change the schedule.
     */
    TaskSchedule *running;
    bool runs_guest;
    bool serves_call; /* the guest system is at work on the running task's call */
    bool in_slice, contended;
    uint64_t slice_end;

    /* The instruction count at which to look at timers and descriptors again. */
    uint64_t next_check;
    unsigned stops_since_check;
    /* Under a seed, the real time spent so far in waiting for one deadline. */
    uint64_t awaited_deadline, waited_ns;

    atomic_uint requests;
    volatile int terminating_signal;
    bool finished;
};

/* tasks.c */
void task_make_ready(Scheduler *scheduler, TaskSchedule *task);

/* The ready task that comes first among those pinned to a core, or NULL. */
TaskSchedule *first_on_core(const Scheduler *scheduler, int core);

/* turns.c */
void turns_start(Scheduler *scheduler);
void turns_start_directed(Scheduler *scheduler);
/* Gives the task's next turn its length. */
void turn_begin(Scheduler *scheduler, TaskSchedule *task);
/* For a turn that has run out: true if it has been given a little more. */
bool turn_goes_on(Scheduler *scheduler, TaskSchedule *task);
/* The task has just been started, or woken. */
void turns_note_start(Scheduler *scheduler, TaskSchedule *task);
void turns_note_wake(Scheduler *scheduler, TaskSchedule *task);

/* director.c */
/* The task to run now, of those that are ready. NULL if time has passed instead. */
TaskSchedule *direction_next_task(Scheduler *scheduler);
/* Does nothing unless a director's turn is under way. */
void direction_end_turn(Scheduler *scheduler, TurnEnd end);

/* waits.c */
/* Forgets what the task waits for. */
void task_cancel_wait(Scheduler *scheduler, TaskSchedule *task);
/* Wakes those whose time or descriptor has come, without blocking. */
void waits_check(Scheduler *scheduler);
/* With no task ready: lets time pass until something happens. False if nothing ever could. */
bool waits_idle(Scheduler *scheduler);
