/*
 * Runs guest threads in turn on one host thread, for either guest system. A thread runs until
 * it waits, a more urgent one wakes, or its time slice ends. A time slice is a number of
 * instructions.
 */
#pragma once

#include "core/base/arena.h"
#include "core/machine/machine.h"
#include "hle/host/host.h"

#include <poll.h>

#define NO_DEADLINE UINT64_MAX

typedef struct Scheduler Scheduler;

typedef enum WakeReason {
    WAKE_REQUESTED, /* scheduler_wake */
    WAKE_DEADLINE,
    WAKE_DESCRIPTOR,
    WAKE_HOST_CALL,
} WakeReason;

typedef struct Task {
    GuestThread *thread;
    void *owner; /* the guest system's record of this thread */
    struct TaskSchedule *schedule;
} Task;

/* What a guest system gives the scheduler. The optional ones may be NULL. */
typedef struct SystemHooks {
    void (*svc)(void *system, Task *task, const Stop *stop);
    /*
     * Optional, and called as a CallServer is. It works between scheduler_begin_call and
     * scheduler_end_call, or returns false.
     */
    bool (*try_svc)(void *system, Task *task, const Stop *stop);
    /* Optional. True if the guest will handle it; otherwise the run ends as a crash. */
    bool (*fault)(void *system, Task *task, const Fault *fault);
    /* Optional. Called at every breakpoint, also those of others. */
    void (*breakpoint)(void *system, Task *task, GuestAddr address);
    /* Optional. Called as soon as a wait has ended for any reason but WAKE_REQUESTED. */
    void (*woken)(void *system, Task *task, WakeReason reason);
    /* Optional. Called each time before the task runs: the moment to deliver a signal. */
    void (*resuming)(void *system, Task *task);
    /* Optional. Called soon after scheduler_notify. */
    void (*notified)(void *system);
    /* Optional. Whether something outside, such as a handled signal, could still end a wait. */
    bool (*expects_external_event)(void *system);
    /* Finishes the sentence "thread 2 waits for ...". */
    void (*describe_wait)(void *system, const Task *task, char *text, size_t capacity);
    /* Optional. The run has its outcome: flush output, save files, add last findings. */
    void (*finish)(void *system);
    /* Optional. Releases what lies outside the arena. */
    void (*destroy)(void *system);

    uint64_t instructions_per_second; /* of the seeded clock */
    uint64_t fixed_time_slice;        /* in instructions; 0 lets time slices vary */
} SystemHooks;

typedef struct SchedulerOptions {
    bool has_seed; /* from the user, who then wants schedules to differ widely */
    uint64_t seed;
    uint64_t max_instructions, timeout_ns; /* UINT64_MAX for no limit */
} SchedulerOptions;

Scheduler *scheduler_create(Arena *arena, Host *host, Machine *machine,
                            const SchedulerOptions *options);
void scheduler_destroy(Scheduler *scheduler);

/*
 * For `try_svc`. After the call, the second lets the running task go straight on if it would be
 * next anyway. If the call is `unfinished`, the burst ends and `svc` is called to do the rest.
 */
void scheduler_begin_call(Scheduler *scheduler);
bool scheduler_continue_burst(Scheduler *scheduler);
void scheduler_end_call(Scheduler *scheduler, const Stop *unfinished);

/*
 * Runs until the machine has an outcome, or else until a breakpoint or watchpoint,
 * scheduler_pause (STOP_INTERRUPT), or `until` (STOP_BUDGET).
 * Stopping and going on has no effect on the schedule.
 */
Stop scheduler_run(Scheduler *scheduler, RunUntil until);
/* The task that is about to run, or that ran last. NULL if that one is gone. */
Task *scheduler_current(const Scheduler *scheduler);

/*
 * Both are safe in a signal handler. The second ends the run as a limit; 0 says an output is full.
 */
void scheduler_pause(Scheduler *scheduler);
void scheduler_terminate(Scheduler *scheduler, int signal);

/* Around a reset of the arena: no helper thread may outlive it, and the time limit starts anew. */
void scheduler_cancel_host_calls(Scheduler *scheduler);
void scheduler_restart_timeout(Scheduler *scheduler);

void scheduler_attach(Scheduler *scheduler, const SystemHooks *calls, void *system);

/* A new thread, ready to run. Lower priority numbers run first; equal ones take turns. */
Task *scheduler_spawn(Scheduler *scheduler, void *owner, int priority);
void scheduler_remove(Scheduler *scheduler, Task *task);
/* The task keeps its place in the order of arrival. */
void scheduler_set_priority(Scheduler *scheduler, Task *task, int priority);

enum {
    ANY_CORE = -1
};

/*
 * A task that is pinned to a core waits only for the more urgent and earlier tasks of that core. A
 * scheduling policy may run it whatever other cores have to do. Without one, the guest system gives
 * the cores time slices by changing priorities, and scheduler_core_time_slice gives each one's
 * length.
 */
void scheduler_pin(Task *task, int core);
uint64_t scheduler_core_time_slice(Scheduler *scheduler);

/* Ends the task's time slice. */
void scheduler_yield(Scheduler *scheduler, Task *task);
/* Lets a ready task run before the others of its priority, the running one included. */
void scheduler_hand_over(Scheduler *scheduler, Task *task);

typedef struct Wait {
    uint64_t deadline;                /* on host_monotonic_ns, or NO_DEADLINE */
    const struct pollfd *descriptors; /* copied */
    size_t descriptor_count;
} Wait;

/* The task stops running once the callback that calls this has returned. */
void scheduler_wait(Scheduler *scheduler, Task *task, const Wait *wait);
void scheduler_wake(Scheduler *scheduler, Task *task);
bool task_is_waiting(const Task *task);

/*
 * Waits for a host call that cannot be polled, such as flock, made on a helper thread. What its
 * arguments point to must stay until WAKE_HOST_CALL. scheduler_wake interrupts it, and returns
 * when it is over. task_host_result then has its result, which may be -EINTR.
 */
void scheduler_wait_for_host_call(Scheduler *scheduler, Task *task, long number,
                                  const long arguments[6]);
long task_host_result(const Task *task);

/* The owner embeds it, and fills in the first four fields. */
typedef struct Timer {
    void (*expired)(void *context);
    void *context;
    bool background; /* it ticks whatever the guest does, so it does not rule out a deadlock */
    bool exact;      /* on the seeded clock, it expires at its very instruction */
    uint64_t deadline;
    size_t slot;
} Timer;

/* Starting a running timer moves it. */
void scheduler_start_timer(Scheduler *scheduler, Timer *timer, uint64_t deadline);
void scheduler_stop_timer(Scheduler *scheduler, Timer *timer);

/* Ends a host wait or the guest's running, and has `notified` called. Safe in a signal handler. */
void scheduler_notify(Scheduler *scheduler);

/* In the child of a host fork: removes every other task, and renews what the two would share. */
void scheduler_forked(Scheduler *scheduler, Task *survivor);

/* Gives the run its outcome; the first one stands. */
void scheduler_end(Scheduler *scheduler, OutcomeKind kind, int code);
/* Ends the run as a limit or a deadlock, with findings that say where each thread is. */
void scheduler_end_stuck(Scheduler *scheduler, OutcomeKind kind, const char *message,
                         const char *help);
