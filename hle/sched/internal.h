/* What the files of hle/sched share. */
#pragma once

#include "hle/host/waiting.h"
#include "hle/sched/heap.h"
#include "hle/sched/scheduler.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct TaskSchedule {
    Task task;
    Scheduler *scheduler;
    TAILQ_ENTRY(TaskSchedule) link;
    int priority;
    size_t ready_slot;  /* 0 while it waits */
    uint64_t turn_left; /* instructions; counted only while others are ready too */

    Timer deadline;
    /* It is in Scheduler.outside while it has descriptors or a helper. */
    TAILQ_ENTRY(TaskSchedule) outside_link;
    struct pollfd *descriptors;
    size_t descriptor_count;
    HelperCall *helper;
    long host_result;
    bool wait_is_over;
} TaskSchedule;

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
    SystemCalls calls;
    void *system;

    TAILQ_HEAD(, TaskSchedule) tasks; /* oldest first */
    TAILQ_HEAD(, TaskSchedule) outside;
    Heap ready; /* by priority; the running task stays in it */
    Heap timers;
    uint64_t random;

    /*
     * A slice is what one task runs with no decision to make. It outlasts pauses and
     * breakpoints, which is why those cannot change the schedule.
     */
    TaskSchedule *running;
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

/* waits.c */
/* Forgets what the task waits for. */
void task_cancel_wait(Scheduler *scheduler, TaskSchedule *task);
/* Wakes those whose time or descriptor has come, without blocking. */
void waits_check(Scheduler *scheduler);
/* With no task ready: lets time pass until something happens. False if nothing ever could. */
bool waits_idle(Scheduler *scheduler);
