/* Runs the program under one schedule after another, resetting it in between. */
#include "frontend/explore/trial.h"

#include "core/base/containers.h"
#include "core/explain/report/report.h"
#include "frontend/process/termination.h"
#include "frontend/session/ticks.h"

enum {
    /* Watching every access slows a long run, so most of the later ones do without. */
    LONG_RUN_INSTRUCTIONS = 100 * 1000,
    RUNS_THAT_LEARN = 32,
    RUNS_BETWEEN_LEARNING = 7,

    SHARE_FOR_SPINNING = 8,

    LARGE_MAPPING = 256 << 10,
    THREAD_SET_UP_INSTRUCTIONS = 100 * 1000,
};

static void note_interval(void *context, const ExecutedInterval *executed)
{
    Trials *trials = context;
    trials->has_threads = true;
    schedule_append(&trials->executed, executed->was_default
                                           ? (ScheduleInterval){INTERVAL_DEFAULT, .count = 1}
                                           : executed->interval);
    if (arrlenu(trials->expanded) < MAX_EXPANDED)
        arrput(trials->expanded, executed->interval);
    if (trials->is_searching)
        strategy_note_interval(trials->strategy, executed);
}

/* Instruction counts, as the first run found them. */
typedef struct Prologue {
    uint64_t last_mapping;
    uint64_t end; /* 0 until the second thread is created */
} Prologue;

static void memory_changed(Tool *tool, const MemoryChange *change)
{
    Prologue *prologue = tool->data;
    if (change->kind == CHANGE_MAP && change->region.end - change->region.start >= LARGE_MAPPING)
        prologue->last_mapping = tool->machine->instructions;
}

/*
 * The prologue ends before the thread's stack is mapped. Glibc discards a stack's 8 MiB as its
 * thread ends, and a snapshot that held them would have to compare them all at each reset.
 */
static void thread_created(Tool *tool, GuestThread *thread)
{
    Prologue *prologue = tool->data;
    const uint64_t now = tool->machine->instructions;
    if (thread->id == 2 && !prologue->end)
        prologue->end = now - prologue->last_mapping < THREAD_SET_UP_INSTRUCTIONS
                            ? prologue->last_mapping
                            : now;
}

static const ToolType prologue_tool = {
    "prologue",
    .data_size = sizeof(Prologue),
    .events = {.memory_changed = memory_changed, .thread_created = thread_created},
};

Verdict verdict_of(const Machine *machine)
{
    Verdict verdict = {report_status(machine->outcome, machine->findings) ? VERDICT_FAILED
                                                                          : VERDICT_PASSED,
                       machine->outcome, FINDING_KIND_COUNT};
    Finding *const *findings = findings_list(machine->findings);
    for (size_t i = 0; i < arrlenu(findings); i++) {
        if (findings[i]->severity == SEVERITY_ERROR)
            verdict.finding = findings[i]->kind;
    }
    return verdict;
}

static Verdict run_until(Trials *trials, uint64_t instructions)
{
    Machine *machine = trials->run->machine;
    const uint64_t started = clock_ns(CLOCK_MONOTONIC);
    for (uint64_t busy_at = started;;) {
        const uint64_t before = machine->instructions;
        ticks_pause(trials->run->scheduler);
        scheduler_run(trials->run->scheduler, (RunUntil){.instructions = instructions});
        ticks_pause(NULL);
        if (machine->outcome.kind != OUTCOME_RUNNING && !termination_signal())
            break;
        const uint64_t now = clock_ns(CLOCK_MONOTONIC);
        busy_at = machine->instructions == before ? busy_at : now;
        if (termination_signal() || now >= trials->deadline_ns)
            return (Verdict){.kind = VERDICT_UNFINISHED};
        if (machine->instructions >= instructions)
            return (Verdict){.kind = VERDICT_RUNS_ON};
        if (trials->timeout_ns ? now - started >= trials->timeout_ns
                               : now - busy_at >= IDLE_SECONDS * SECOND_NS)
            return (Verdict){.kind = VERDICT_IDLE};
        if (trials->on_tick)
            trials->on_tick(trials->context);
    }
    Report report = report_of_run(machine);
    report_free(&report);
    return verdict_of(machine);
}

static Verdict execute(Trials *trials)
{
    arrsetlen(trials->executed, 0);
    arrsetlen(trials->expanded, 0);
    scheduler_observe_intervals(trials->run->scheduler, note_interval, trials);
    const Verdict verdict = run_until(trials, trials->instruction_limit);
    if (arrlenu(trials->executed) && arrlast(trials->executed).kind == INTERVAL_DEFAULT)
        (void)arrpop(trials->executed);
    if (trials->on_tick)
        trials->on_tick(trials->context);
    return verdict;
}

bool trials_start(Trials *trials, const RunOptions *options, Failure *failure)
{
    run_destroy(trials->run);
    trials->options = *options;
    trials->timeout_ns = options->timeout_ns.value;
    trials->options.timeout_ns.given = false; /* our own ticks cost less */
    trials->instruction_limit = UINT64_MAX;
    trials->points_added = 0;
    machine_options_add_tool(&trials->options.machine, &sharing_tool, &trials->sharing);
    machine_options_add_tool(&trials->options.machine, &prologue_tool, NULL);
    ticks_stop();
    Run *run = trials->run = run_start(&trials->options, failure);
    ticks_start();
    if (!run)
        return false;
    strategy_destroy(trials->strategy);
    trials->strategy = strategy_create(run->machine, run->scheduler, options->seed.value);
    scheduler_follow(run->scheduler, NULL);
    run_save(run);
    return true;
}

/* Runs are repeatable, so the first one tells where to stop the second. */
static void save_before_second_thread(Trials *trials)
{
    Run *run = trials->run;
    const uint64_t end = ((Prologue *)machine_tool(run->machine, &prologue_tool)->data)->end;
    run_reset(run);
    /* A reset forgets findings, so there must be none by then. */
    if (end > 1 && run_until(trials, end - 1).kind == VERDICT_RUNS_ON &&
        sandbox_can_save(run->host) && !arrlenu(findings_list(run->machine->findings)))
        run_save(run);
}

Verdict trials_run_first(Trials *trials)
{
    const Verdict verdict = trials_search(trials, 0);
    trials->first_run_length = trials->run->machine->instructions;
    return verdict;
}

/* A schedule that keeps a spinning thread waiting must not by itself make the run seem to hang. */
static uint64_t spinning_allowed(const Trials *trials)
{
    const Optional *given = &trials->options.max_instructions;
    const uint64_t limit = given->given ? given->value : trials->instruction_limit;
    return 1 + (limit - min_u64(limit, trials->first_run_length)) / SHARE_FOR_SPINNING;
}

Verdict trials_search(Trials *trials, uint64_t number)
{
    Sharing *sharing = &trials->sharing;
    if (number && !trials->is_saved) {
        sharing->learns = false;
        save_before_second_thread(trials);
        trials->is_saved = true;
    }
    run_reset(trials->run);
    while (trials->points_added < arrlenu(sharing->shared))
        scheduler_add_scheduling_point(trials->run->scheduler,
                                       sharing->shared[trials->points_added++]);
    sharing->learns = trials->first_run_length < LONG_RUN_INSTRUCTIONS ||
                      trials->searches < RUNS_THAT_LEARN ||
                      trials->searches % RUNS_BETWEEN_LEARNING == 0;
    trials->searches++;
    trials->is_searching = true;
    strategy_begin(trials->strategy, number, spinning_allowed(trials));
    return execute(trials);
}

Verdict trials_follow(Trials *trials, const ScheduleInterval *schedule)
{
    run_reset(trials->run);
    /* A written schedule has few stops, and runs far faster without the search's probes. */
    if (trials->is_searching) {
        scheduler_clear_scheduling_points(trials->run->scheduler);
        tool_mute(machine_tool(trials->run->machine, &sharing_tool), true);
    }
    trials->is_searching = false;
    scheduler_follow(trials->run->scheduler, schedule);
    return execute(trials);
}
