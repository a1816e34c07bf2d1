/* The loop that runs tasks, and the ways in which a run ends. */
#include "hle/sched/internal.h"

#include "core/explain/diagnose/diagnose.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* System calls take time but few instructions, so they too bring the next check nearer. */
enum {
    STOPS_PER_CHECK = 128
};

static void request(Scheduler *scheduler, AsyncRequest what)
{
    scheduler->requests |= what;
    machine_interrupt(scheduler->machine);
    host_rouse(scheduler->host);
}

static void time_is_up(void *scheduler)
{
    request(scheduler, REQUEST_TIMEOUT);
}

void scheduler_notify(Scheduler *scheduler)
{
    request(scheduler, REQUEST_NOTIFY);
}

void scheduler_pause(Scheduler *scheduler)
{
    request(scheduler, REQUEST_PAUSE);
}

void scheduler_terminate(Scheduler *scheduler, int signal)
{
    scheduler->terminating_signal = signal;
    request(scheduler, REQUEST_TERMINATE);
}

Scheduler *scheduler_create(Arena *arena, Host *host, Machine *machine,
                            const SchedulerOptions *options)
{
    Scheduler *scheduler = ARENA_NEW(arena, Scheduler);
    scheduler->arena = arena;
    scheduler->host = host;
    scheduler->machine = machine;
    scheduler->options = *options;
    time_slices_start(scheduler);
    scheduler->next_check = UINT64_MAX;
    TAILQ_INIT(&scheduler->tasks);
    TAILQ_INIT(&scheduler->outside);
    scheduler_restart_timeout(scheduler);
    return scheduler;
}

void scheduler_restart_timeout(Scheduler *scheduler)
{
    if (scheduler->options.timeout_ns != UINT64_MAX)
        host_set_alarm(scheduler->host, scheduler->options.timeout_ns, time_is_up, scheduler);
}

void scheduler_cancel_host_calls(Scheduler *scheduler)
{
    for (TaskSchedule *task = TAILQ_FIRST(&scheduler->outside), *next; task; task = next) {
        next = TAILQ_NEXT(task, outside_link);
        if (task->helper)
            task_cancel_wait(scheduler, task);
    }
}

void scheduler_destroy(Scheduler *scheduler)
{
    if (!scheduler)
        return;
    host_set_alarm(scheduler->host, 0, NULL, NULL);
    scheduler_cancel_host_calls(scheduler);
    if (scheduler->calls.destroy)
        scheduler->calls.destroy(scheduler->system);
}

static bool has_ended(const Scheduler *scheduler)
{
    return scheduler->machine->outcome.kind != OUTCOME_RUNNING;
}

static void begin_burst(Scheduler *scheduler, const TaskSchedule *task)
{
    const uint64_t now = scheduler->machine->instructions;
    scheduler->contended = scheduler->ready.count > 1;
    scheduler->burst_end = min_u64(scheduler->next_check, scheduler->options.max_instructions);
    if (scheduler->contended)
        scheduler->burst_end = min_u64(scheduler->burst_end, now + task->time_slice_left);
    scheduler->in_burst = scheduler->burst_end > now;
}

static void charge_time_slice(Scheduler *scheduler, TaskSchedule *task)
{
    const uint64_t now = scheduler->machine->instructions;
    if (scheduler->contended)
        task->time_slice_left -= now - scheduler->charged_until;
    scheduler->charged_until = now;
}

/*
 * This goes on only where `prepare_burst` would choose the same task, and to the same end. So the
 * schedule does not depend on which calls are served within a burst.
 */
bool scheduler_continue_burst(Scheduler *scheduler)
{
    const TaskSchedule *task = scheduler->running;
    if (!task || task != heap_first(&scheduler->ready) || !task->time_slice_left ||
        scheduler->requests || has_ended(scheduler))
        return false;
    const uint64_t earlier_end = scheduler->burst_end;
    begin_burst(scheduler, task);
    if (!scheduler->in_burst || scheduler->burst_end > earlier_end)
        return false;
    if (scheduler->burst_end < earlier_end)
        machine_interrupt_after(scheduler->machine,
                                scheduler->burst_end - scheduler->machine->instructions);
    return true;
}

static bool serve_call_in_burst(void *context, const Stop *stop)
{
    Scheduler *scheduler = context;
    return scheduler->runs_guest && scheduler->stops_since_check + 1 < STOPS_PER_CHECK &&
           !scheduler->policy_state.is_on &&
           scheduler->calls.try_svc(scheduler->system, &scheduler->running->task, stop);
}

void scheduler_begin_call(Scheduler *scheduler)
{
    machine_begin_call(scheduler->machine);
    charge_time_slice(scheduler, scheduler->running);
    scheduler->serves_call = true;
}

void scheduler_end_call(Scheduler *scheduler, const Stop *unfinished)
{
    scheduler->serves_call = false;
    scheduler->stops_since_check += !unfinished;
    if (unfinished) {
        scheduler->unfinished_call = *unfinished;
        machine_interrupt(scheduler->machine);
    }
    machine_end_call(scheduler->machine);
}

void scheduler_attach(Scheduler *scheduler, const SystemHooks *calls, void *system)
{
    scheduler->calls = *calls;
    scheduler->system = system;
    if (calls->try_svc)
        scheduler->machine->call_server = (CallServer){scheduler, serve_call_in_burst};
    if (calls->instructions_per_second)
        host_set_clock_rate(scheduler->host, calls->instructions_per_second);
}

void scheduler_end(Scheduler *scheduler, OutcomeKind kind, int code)
{
    if (!has_ended(scheduler))
        scheduler->machine->outcome = (Outcome){kind, code};
    scheduler->in_burst = false;
}

static void describe_task(Scheduler *scheduler, const Task *task, char *text, size_t capacity)
{
    const GuestThread *thread = task->thread;
    char wait[256] = "";
    if (task_is_waiting(task))
        scheduler->calls.describe_wait(scheduler->system, task, wait, sizeof wait);
    bool named = thread->name[0];
    (void)snprintf(text, capacity, "thread %" PRIu32 "%s%s%s %s%s", thread->id, named ? " (" : "",
                   thread->name, named ? ")" : "",
                   task_is_waiting(task) ? "waits for " : "was running", wait);
}

void scheduler_end_stuck(Scheduler *scheduler, OutcomeKind kind, const char *message,
                         const char *help)
{
    if (has_ended(scheduler))
        return;
    Machine *machine = scheduler->machine;
    FindingKind finding_kind = kind == OUTCOME_DEADLOCK ? FINDING_DEADLOCK : FINDING_LIMIT;
    const TaskSchedule *first = heap_first(&scheduler->ready);
    if (!first)
        first = TAILQ_FIRST(&scheduler->tasks);
    char state[400];
    if (first) {
        Finding *finding = diagnose_here(machine, first->task.thread, finding_kind, "%s", message);
        describe_task(scheduler, &first->task, state, sizeof state);
        finding_note(finding, "%s", state);
        if (help)
            finding_help(finding, "%s", help);
        findings_add(machine, finding);
        findings_keep_latest(machine->findings);
    }
    for (TaskSchedule *task = TAILQ_FIRST(&scheduler->tasks); task; task = TAILQ_NEXT(task, link)) {
        if (task == first)
            continue;
        describe_task(scheduler, &task->task, state, sizeof state);
        Finding *finding = diagnose_here(machine, task->task.thread, finding_kind, "%s", state);
        finding->severity = SEVERITY_NOTE;
        findings_add(machine, finding);
    }
    scheduler_end(scheduler, kind, 0);
}

static void end_at_limit(Scheduler *scheduler, unsigned requests)
{
    char message[128];
    bool terminated = requests & REQUEST_TERMINATE;
    if (terminated && !scheduler->terminating_signal)
        (void)snprintf(message, sizeof message, "the run was stopped because an output is full");
    else if (terminated)
        (void)snprintf(message, sizeof message, "the run was stopped by SIG%s",
                       sigabbrev_np(scheduler->terminating_signal));
    else if (requests & REQUEST_TIMEOUT)
        (void)snprintf(message, sizeof message, "the time limit of %g s ran out",
                       (double)scheduler->options.timeout_ns / 1e9);
    else
        (void)snprintf(message, sizeof message, "the limit of %" PRIu64 " instructions was reached",
                       scheduler->options.max_instructions);
    scheduler_end_stuck(scheduler, OUTCOME_LIMIT, message, NULL);
    if (terminated)
        scheduler->machine->outcome.code = scheduler->terminating_signal;
}

/* True if the caller asked for a pause. */
static bool serve_requests(Scheduler *scheduler)
{
    unsigned requests = atomic_exchange(&scheduler->requests, 0);
    if (requests & (REQUEST_TIMEOUT | REQUEST_TERMINATE)) {
        end_at_limit(scheduler, requests);
    } else if (requests & REQUEST_NOTIFY && scheduler->calls.notified) {
        scheduler->in_burst = false;
        scheduler->calls.notified(scheduler->system);
    }
    return requests & REQUEST_PAUSE;
}

/* NULL if a step has been taken, after which the question must be asked again. */
static TaskSchedule *next_task(Scheduler *scheduler)
{
    if (scheduler->policy_state.is_on)
        return policy_next_task(scheduler);
    TaskSchedule *task = heap_first(&scheduler->ready);
    if (task->time_slice_left || time_slice_is_extended(scheduler, task))
        return task;
    task_make_ready(scheduler, task);
    return NULL;
}

static bool is_next(const Scheduler *scheduler, const TaskSchedule *task)
{
    const PolicyState *state = &scheduler->policy_state;
    return task == (state->is_on ? state->interval_owner : heap_first(&scheduler->ready));
}

/* Takes one step toward the next burst. */
static void prepare_burst(Scheduler *scheduler)
{
    const Machine *machine = scheduler->machine;
    if (machine->instructions >= scheduler->options.max_instructions) {
        end_at_limit(scheduler, 0);
        return;
    }
    TaskSchedule *task = heap_first(&scheduler->ready);
    if (!task) {
        if (TAILQ_EMPTY(&scheduler->tasks))
            scheduler_end(scheduler, OUTCOME_EXIT, 0);
        else if (!waits_idle(scheduler))
            scheduler_end_stuck(scheduler, OUTCOME_DEADLOCK,
                                "every thread is waiting, and nothing is left to wake one", NULL);
        return;
    }
    if (machine->instructions >= scheduler->next_check ||
        scheduler->stops_since_check >= STOPS_PER_CHECK) {
        waits_check(scheduler);
        return;
    }
    if (!(task = next_task(scheduler)))
        return;

    scheduler->running = task;
    if (scheduler->calls.resuming) {
        scheduler->calls.resuming(scheduler->system, &task->task);
        if (has_ended(scheduler) || !scheduler->running || !is_next(scheduler, task))
            return;
    }
    begin_burst(scheduler, task);
}

static void serve_fault(Scheduler *scheduler, Task *task, const Fault *fault)
{
    if (scheduler->calls.fault && scheduler->calls.fault(scheduler->system, task, fault))
        return;
    if (has_ended(scheduler))
        return;
    Machine *machine = scheduler->machine;
    findings_add(machine, diagnose_fault(machine, task->thread, fault));
    findings_keep_latest(machine->findings);
    scheduler_end(scheduler, OUTCOME_CRASH, fault_signal(fault));
}

static Stop run_burst(Scheduler *scheduler, uint64_t until)
{
    Machine *machine = scheduler->machine;
    TaskSchedule *schedule = scheduler->running;
    Task *task = &schedule->task;
    uint64_t before = machine->instructions;
    scheduler->charged_until = before;
    scheduler->runs_guest = true;
    Stop stop = machine_run(machine, task->thread, min_u64(scheduler->burst_end, until) - before);
    scheduler->runs_guest = false;
    if (scheduler->unfinished_call.kind == STOP_SVC) {
        stop = scheduler->unfinished_call;
        scheduler->unfinished_call.kind = STOP_BUDGET;
    }
    charge_time_slice(scheduler, schedule);
    if (machine->instructions == scheduler->burst_end)
        scheduler->in_burst = false;

    switch (stop.kind) {
    case STOP_SVC:
        scheduler->in_burst = false;
        scheduler->stops_since_check++;
        scheduler->serves_call = true;
        scheduler->calls.svc(scheduler->system, task, &stop);
        scheduler->serves_call = false;
        break;
    case STOP_YIELD:
        scheduler->stops_since_check++;
        scheduler_yield(scheduler, task);
        break;
    case STOP_FAULT:
        scheduler->in_burst = false;
        serve_fault(scheduler, task, &stop.fault);
        break;
    case STOP_BREAKPOINT:
        if (scheduler->calls.breakpoint)
            scheduler->calls.breakpoint(scheduler->system, task, stop.pc);
        break;
    default:
        break;
    }
    return stop;
}

Stop scheduler_run(Scheduler *scheduler, RunUntil until)
{
    while (!has_ended(scheduler)) {
        if (scheduler->requests) {
            if (serve_requests(scheduler) && !has_ended(scheduler))
                return (Stop){.kind = STOP_INTERRUPT};
        } else if (!scheduler->in_burst) {
            prepare_burst(scheduler);
        } else if (scheduler->machine->instructions >= until.instructions ||
                   scheduler->running->task.thread->id == until.thread) {
            return (Stop){.kind = STOP_BUDGET};
        } else {
            Stop stop = run_burst(scheduler, until.instructions);
            if ((stop.kind == STOP_BREAKPOINT || stop.kind == STOP_WATCHPOINT) &&
                !has_ended(scheduler))
                return stop;
        }
    }
    if (!scheduler->finished) {
        scheduler->finished = true;
        policy_end_interval(scheduler, INTERVAL_RUN_ENDS);
        host_set_alarm(scheduler->host, 0, NULL, NULL); /* it would interrupt writing the report */
        scheduler_cancel_host_calls(scheduler);
        if (scheduler->calls.finish)
            scheduler->calls.finish(scheduler->system);
    }
    return (Stop){.kind = STOP_INTERRUPT};
}
