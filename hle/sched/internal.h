/* What the files of hle/sched share. */
#pragma once

#include "hle/host/waiting.h"
#include "hle/sched/heap.h"
#include "hle/sched/policy.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct TaskSchedule {
    Task task;
    Scheduler *scheduler;
    TAILQ_ENTRY(TaskSchedule) link;
    int priority, core;
    size_t ready_slot;        /* 0 while it waits */
    uint64_t time_slice_left; /* instructions; counted only while others are ready too */
    bool is_in_spin_test;

    /* For a policy. */
    uint64_t queued_at; /* when it became ready or its last interval ended, in
                           Scheduler.queue_sequence */
    uint64_t *visits;   /* to each scheduling point, by its number */
    size_t visit_room;
    uint64_t
        visited_at; /* the thread's instruction count at its latest scheduling point, plus one */

    Timer deadline;
    /* It is in Scheduler.outside while it has descriptors or a helper. */
    TAILQ_ENTRY(TaskSchedule) outside_link;
    struct pollfd *descriptors;
    size_t descriptor_count;
    HelperCall *helper;
    long host_result;
    bool wait_is_over;
} TaskSchedule;

/* What decides the lengths of time slices. */
typedef struct TimeSlicing {
    uint64_t random;
    uint64_t mean;                   /* length of a time slice, in instructions */
    uint64_t starts, wakes, expired; /* how many there have been */
    size_t spin_test;                /* which length to try next */
    GuestAddr tested_pc;             /* as the latest test for spinning began */
    typeof((Registers){0}.r) tested_registers;
} TimeSlicing;

typedef struct PolicyState {
    SchedulingPolicy policy;      /* `choose` is NULL if there is none */
    bool is_on;                   /* it has taken over */
    TaskSchedule *interval_owner; /* NULL between intervals */
    ExecutedInterval interval;
    Choices choices;
    size_t choice_capacity;
    IntervalObserver *observer;
    void *observer_context;
} PolicyState;

/* How far a written schedule has been followed. */
typedef struct ScheduleCursor {
    const ScheduleInterval *schedule;
    size_t next;
    uint64_t defaults_left;
    const ScheduleInterval *stopping; /* the current interval, until it has reached its stop */
    bool has_left;
} ScheduleCursor;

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
    TimeSlicing slicing;
    PolicyState policy_state;
    ScheduleCursor cursor;

    /*
     * A burst is what one task runs with no decision to make. It outlasts pauses and
     * breakpoints, which is why those cannot change the schedule.
     */
    TaskSchedule *running;
    bool runs_guest;
    bool in_burst, contended;
    uint64_t burst_end;
    uint64_t charged_until; /* the instruction count up to which its time slice has been used */
    bool serves_call;       /* the guest system is at work on the running task's call */
    Stop unfinished_call;   /* that `try_svc` began, if its kind is STOP_SVC */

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

/* time_slices.c */
void time_slices_start(Scheduler *scheduler);
void time_slices_start_for_policy(Scheduler *scheduler);
/* Gives the task's next time slice its length. */
void time_slice_begin(Scheduler *scheduler, TaskSchedule *task);
/* For a time slice that has run out: true if it has been given a little more. */
bool time_slice_is_extended(Scheduler *scheduler, TaskSchedule *task);
/* The task has just been started, or woken. */
void time_slices_note_start(Scheduler *scheduler, TaskSchedule *task);
void time_slices_note_wake(Scheduler *scheduler, TaskSchedule *task);

/* policy.c */
/* The task to run now, of those that are ready. NULL if time has passed instead. */
TaskSchedule *policy_next_task(Scheduler *scheduler);
/* Does nothing unless an interval that a policy chose is under way. */
void policy_end_interval(Scheduler *scheduler, IntervalEnd end);

/* waits.c */
/* Forgets what the task waits for. */
void task_cancel_wait(Scheduler *scheduler, TaskSchedule *task);
/* Wakes those whose time or descriptor has come, without blocking. */
void waits_check(Scheduler *scheduler);
/* With no task ready: lets time pass until something happens. False if nothing ever could. */
bool waits_idle(Scheduler *scheduler);
