/* What tasks wait for: time, descriptors and host calls. */
#include "hle/sched/internal.h"

#include "core/base/containers.h"
#include "core/base/random.h"

#include <string.h>

enum {
    /*
     * Instructions between looks at the real clock and descriptors: about a tenth of a millisecond.
     */
    CHECK_INTERVAL = 1 << 18,
    MAX_TIMER_LATENCY = 64, /* in instructions */
};

static void check_by(Scheduler *scheduler, uint64_t count)
{
    if (count < scheduler->next_check) {
        scheduler->next_check = count;
        scheduler->in_burst = false;
    }
}

static void check_soon(Scheduler *scheduler)
{
    check_by(scheduler, scheduler->machine->instructions + CHECK_INTERVAL);
}

/*
 * A seeded timer interrupts a running thread a few instructions late, by an amount that follows
 * from its deadline. An exact period would find a loop at the same place every time.
 */
static void check_at_deadline(Scheduler *scheduler, const Timer *timer)
{
    uint64_t deadline = timer->deadline;
    if (!host_is_seeded(scheduler->host)) {
        check_soon(scheduler);
        return;
    }
    const uint64_t due = host_instructions_at(scheduler->host, deadline);
    const uint64_t latency = due > scheduler->machine->instructions && !timer->exact
                                 ? random_below(&deadline, MAX_TIMER_LATENCY)
                                 : 0;
    check_by(scheduler, max_u64(due, due + latency));
}

void scheduler_start_timer(Scheduler *scheduler, Timer *timer, uint64_t deadline)
{
    timer->deadline = deadline;
    if (deadline == NO_DEADLINE) {
        scheduler_stop_timer(scheduler, timer);
        return;
    }
    heap_put(&scheduler->timers, scheduler->arena, timer, &timer->slot, deadline);
    check_at_deadline(scheduler, timer);
}

void scheduler_stop_timer(Scheduler *scheduler, Timer *timer)
{
    heap_remove(&scheduler->timers, &timer->slot);
}

void task_cancel_wait(Scheduler *scheduler, TaskSchedule *task)
{
    scheduler_stop_timer(scheduler, &task->deadline);
    if (!task->helper && !task->descriptors)
        return;
    TAILQ_REMOVE(&scheduler->outside, task, outside_link);
    if (task->helper)
        task->host_result = helper_call_end(task->helper);
    arena_free(scheduler->arena, task->descriptors);
    task->helper = NULL;
    task->descriptors = NULL;
    task->descriptor_count = 0;
    task->wait_is_over = false;
}

void scheduler_wake(Scheduler *scheduler, Task *task)
{
    if (!task_is_waiting(task))
        return;
    const Task *waker = scheduler->serves_call ? scheduler_current(scheduler) : NULL;
    if (waker && waker != task)
        machine_note_wake(scheduler->machine, waker->thread, task->thread);
    task_cancel_wait(scheduler, task->schedule);
    task_make_ready(scheduler, task->schedule);
    /* A sleeper that a busy host wakes late must not overtake the threads that it slept for. */
    if (waker || host_is_seeded(scheduler->host))
        time_slices_note_wake(scheduler, task->schedule);
}

static void end_wait(TaskSchedule *task, WakeReason reason)
{
    Scheduler *scheduler = task->scheduler;
    scheduler_wake(scheduler, &task->task);
    if (scheduler->calls.woken)
        scheduler->calls.woken(scheduler->system, &task->task, reason);
}

static void deadline_passed(void *task)
{
    end_wait(task, WAKE_DEADLINE);
}

static void begin_wait(Scheduler *scheduler, TaskSchedule *task, bool outside)
{
    if (scheduler->policy_state.interval_owner == task)
        policy_end_interval(scheduler, INTERVAL_WAITS);
    task_cancel_wait(scheduler, task);
    heap_remove(&scheduler->ready, &task->ready_slot);
    scheduler->in_burst = false;
    if (outside) {
        TAILQ_INSERT_TAIL(&scheduler->outside, task, outside_link);
        check_soon(scheduler);
    }
}

void scheduler_wait(Scheduler *scheduler, Task *task, const Wait *wait)
{
    TaskSchedule *schedule = task->schedule;
    begin_wait(scheduler, schedule, wait->descriptor_count > 0);
    if (wait->descriptor_count) {
        size_t size = wait->descriptor_count * sizeof(struct pollfd);
        schedule->descriptors =
            memcpy(arena_alloc(scheduler->arena, size), wait->descriptors, size);
        schedule->descriptor_count = wait->descriptor_count;
    }
    schedule->deadline = (Timer){.expired = deadline_passed, .context = schedule};
    scheduler_start_timer(scheduler, &schedule->deadline, wait->deadline);
}

void scheduler_wait_for_host_call(Scheduler *scheduler, Task *task, long number,
                                  const long arguments[6])
{
    begin_wait(scheduler, task->schedule, true);
    task->schedule->helper = helper_call_start(scheduler->host, number, arguments);
}

long task_host_result(const Task *task)
{
    return task->schedule->host_result;
}

/* Each descriptor once: the host refuses a longer list than the process may have open. */
typedef struct PollSet {
    struct pollfd *polled;
    struct {
        int key;
        size_t value;
    } * index;
} PollSet;

static struct pollfd *entry_for(PollSet *set, int fd)
{
    if (hmgeti(set->index, fd) < 0) {
        hmput(set->index, fd, arrlenu(set->polled));
        arrput(set->polled, ((struct pollfd){.fd = fd}));
    }
    return &set->polled[hmget(set->index, fd)];
}

static bool wait_is_over(const TaskSchedule *task, PollSet *set)
{
    for (size_t i = 0; i < task->descriptor_count; i++) {
        const struct pollfd *wanted = &task->descriptors[i];
        if (wanted->fd >= 0 &&
            entry_for(set, wanted->fd)->revents & (wanted->events | POLLERR | POLLHUP | POLLNVAL))
            return true;
    }
    return task->helper && helper_call_is_done(task->helper);
}

/* Sleeps for at most `timeout_ns`, and wakes tasks. True if nothing happened in that time. */
static bool poll_external(Scheduler *scheduler, uint64_t timeout_ns)
{
    PollSet set = {0};
    TaskSchedule *task;
    for (task = TAILQ_FIRST(&scheduler->outside); task; task = TAILQ_NEXT(task, outside_link))
        for (size_t i = 0; i < task->descriptor_count; i++)
            if (task->descriptors[i].fd >= 0)
                entry_for(&set, task->descriptors[i].fd)->events |= task->descriptors[i].events;
    size_t count = arrlenu(set.polled);
    arrput(set.polled, (struct pollfd){0});
    bool quiet =
        (!count && !timeout_ns) || host_sleep(scheduler->host, set.polled, count, timeout_ns);

    /* A callback may end or start any wait, so those that are over go to the front first. */
    TaskSchedule *last_over = NULL;
    for (TaskSchedule *next = TAILQ_FIRST(&scheduler->outside); (task = next);) {
        next = TAILQ_NEXT(task, outside_link);
        if (!(task->wait_is_over = wait_is_over(task, &set)))
            continue;
        TAILQ_REMOVE(&scheduler->outside, task, outside_link);
        if (last_over)
            TAILQ_INSERT_AFTER(&scheduler->outside, last_over, task, outside_link);
        else
            TAILQ_INSERT_HEAD(&scheduler->outside, task, outside_link);
        last_over = task;
    }
    arrfree(set.polled);
    hmfree(set.index);
    while ((task = TAILQ_FIRST(&scheduler->outside)) && task->wait_is_over)
        end_wait(task, task->helper ? WAKE_HOST_CALL : WAKE_DESCRIPTOR);
    return quiet && !last_over;
}

static void expire_timers(Scheduler *scheduler)
{
    uint64_t now = scheduler->timers.count ? host_monotonic_ns(scheduler->host) : 0;
    Timer *timer;
    while ((timer = heap_first(&scheduler->timers)) && timer->deadline <= now &&
           scheduler->machine->outcome.kind == OUTCOME_RUNNING) {
        scheduler_stop_timer(scheduler, timer);
        timer->expired(timer->context);
    }
    scheduler->next_check = UINT64_MAX;
    scheduler->stops_since_check = 0;
    if (timer)
        check_at_deadline(scheduler, timer);
    if (!TAILQ_EMPTY(&scheduler->outside))
        check_soon(scheduler);
}

void waits_check(Scheduler *scheduler)
{
    if (!TAILQ_EMPTY(&scheduler->outside))
        poll_external(scheduler, 0);
    expire_timers(scheduler);
}

static bool something_could_happen(const Scheduler *scheduler)
{
    if (!TAILQ_EMPTY(&scheduler->outside))
        return true;
    for (size_t i = 1; i <= scheduler->timers.count; i++)
        if (!((const Timer *)scheduler->timers.entries[i].member)->background)
            return true;
    return scheduler->calls.expects_external_event &&
           scheduler->calls.expects_external_event(scheduler->system);
}

/* As poll_external, but polls that signals cut short add up, or many would stop the clock. */
static bool poll_external_for(Scheduler *scheduler, uint64_t deadline, uint64_t timeout_ns)
{
    if (scheduler->awaited_deadline != deadline)
        scheduler->waited_ns = 0;
    scheduler->awaited_deadline = deadline;
    uint64_t started = clock_ns(CLOCK_MONOTONIC);
    bool quiet = poll_external(scheduler, timeout_ns - min_u64(timeout_ns, scheduler->waited_ns));
    scheduler->waited_ns += clock_ns(CLOCK_MONOTONIC) - started;
    return quiet;
}

bool waits_idle(Scheduler *scheduler)
{
    if (!something_could_happen(scheduler))
        return false;
    Host *host = scheduler->host;
    const Timer *timer = heap_first(&scheduler->timers);
    uint64_t deadline = timer ? timer->deadline : NO_DEADLINE;
    uint64_t timeout_ns =
        timer ? deadline - min_u64(deadline, host_monotonic_ns(host)) : UINT64_MAX;
    /* Time is skipped only if the world outside has had that long to answer, or is not asked. */
    if (!timer || !host_is_seeded(host))
        poll_external(scheduler, timeout_ns);
    else if (TAILQ_EMPTY(&scheduler->outside) || poll_external_for(scheduler, deadline, timeout_ns))
        host_skip_to(host, deadline);
    expire_timers(scheduler);
    return true;
}
