/*
 * Keeps the debugger's checkpoints, and moves between them. Going back means restoring a checkpoint
 * and running forward from it on the journal.
 */
#include "core/debug/internal.h"

#include "core/base/containers.h"
#include "core/machine/findings/findings.h"
#include "core/memory/dormant_code.h"
#include "core/tools/recorder/recorder.h"

#include <stdio.h>

enum {
    /* A step back runs at most one interval. It grows with what a checkpoint costs to take. */
    SHORTEST_INTERVAL = 1 << 23,
    LONGEST_INTERVAL = 1 << 25,
    INSTRUCTIONS_PER_PAGE = 1 << 14,
    /* On a long way to a moment, checkpoints ever closer before it make the next steps quick. */
    FARTHEST_APPROACH = 1 << 24,
    NEAREST_APPROACH = 1 << 12,
    APPROACH_RATIO = 16,
    INSTRUCTIONS_PER_NEW_PAGE = 256, /* at the fewest, in most programs */
    SCATTERED_INSTRUCTIONS_PER_PAGE = 16,
    CHEAP_PAGES = 1024,
    EXPECTED_RETURNS = 2, /* to such a checkpoint */
    /* The system's changes cost a replay time too, and may end an interval early. */
    CHANGED_BYTES_PER_INTERVAL = 32 << 20,
    LEAST_BYTES_PER_CHANGE = 512,
    MAX_CHECKPOINTS = 96,
    MAX_JOURNAL_BYTES = 256 << 20,
    MAX_SAVED_PAGES = (512 << 20) / GUEST_PAGE_SIZE,
    REVIEWS_PER_PASS = 32,
    /* A search's future may have the rest. */
    PAGES_FOR_PAST = MAX_SAVED_PAGES / 4,
    MAX_FUTURE_CHECKPOINTS = 256,
};

static bool is_live(const Debugger *debugger)
{
    return debugger->journal && !debugger->present;
}

void history_drop_checkpoint(Debugger *debugger, size_t index)
{
    machine_drop_snapshot(debugger->checkpoints[index].machine);
    mem_drop_snapshot(debugger->machine->memory, debugger->checkpoints[index].memory);
    bool is_latest = index + 1 == arrlenu(debugger->checkpoints);
    min_depths_join(debugger->checkpoints[index].min_depths,
                    is_latest ? NULL : debugger->checkpoints[index + 1].min_depths);
    arrdel(debugger->checkpoints, index);
}

static void drop_checkpoints_from(Debugger *debugger, size_t index)
{
    while (arrlenu(debugger->checkpoints) > index)
        history_drop_checkpoint(debugger, arrlenu(debugger->checkpoints) - 1);
}

size_t checkpoint_pages(const Checkpoint *checkpoint)
{
    return mem_snapshot_pages(checkpoint->memory) +
           mem_snapshot_unmapped_pages(checkpoint->memory) +
           machine_snapshot_bytes(checkpoint->machine) / GUEST_PAGE_SIZE;
}

size_t checkpoint_memory(const Checkpoint *checkpoint)
{
    return checkpoint_pages(checkpoint) - mem_snapshot_spared_pages(checkpoint->memory);
}

/*
 * What the run's first checkpoint holds is the program's own data, or else zeroes, which are free.
 */
static bool keeps_too_much(const Debugger *debugger, size_t most_checkpoints, size_t most_pages)
{
    size_t pages = 0;
    for (size_t i = 0; i < arrlenu(debugger->checkpoints); i++)
        pages += debugger->checkpoints[i].instructions
                     ? checkpoint_memory(&debugger->checkpoints[i])
                     : 0;
    return pages > most_pages || arrlenu(debugger->checkpoints) > most_checkpoints;
}

bool history_thin_out(Debugger *debugger, size_t most_checkpoints, size_t most_pages)
{
    while (arrlenu(debugger->checkpoints) > 2 &&
           keeps_too_much(debugger, most_checkpoints, most_pages)) {
        const Checkpoint *all = debugger->checkpoints;
        size_t best = 1;
        double least = 2;
        for (size_t i = 1; i + 1 < arrlenu(all); i++) {
            uint64_t from = all[i - 1].instructions;
            double gap = (double)(all[i + 1].instructions - from) /
                         (double)(debugger->machine->instructions - from);
            if (gap < least) {
                least = gap;
                best = i;
            }
        }
        history_drop_checkpoint(debugger, best);
    }
    return !keeps_too_much(debugger, most_checkpoints, most_pages);
}

void history_thin_out_future(Debugger *debugger)
{
    const size_t count = arrlenu(debugger->future);
    if (count <= 2 ||
        (count <= MAX_FUTURE_CHECKPOINTS && future_pages(debugger) <= MAX_SAVED_PAGES))
        return;
    future_go_up_to(debugger, UINT64_MAX);
    history_thin_out(debugger, MAX_CHECKPOINTS, MAX_SAVED_PAGES / 2);
}

static void forget_distant_past(Debugger *debugger)
{
    while (arrlenu(debugger->checkpoints) > 1 &&
           journal_bytes_in_memory(debugger->journal) > MAX_JOURNAL_BYTES) {
        history_drop_checkpoint(debugger, 0);
        journal_forget_before(debugger->journal, debugger->checkpoints[0].position.cursor);
    }
}

static void add_checkpoint(Debugger *debugger, MemorySnapshot *memory)
{
    Machine *machine = debugger->machine;
    Checkpoint checkpoint = {machine->instructions,
                             machine_snapshot(machine),
                             {memory},
                             replay_position(debugger->replay),
                             .min_depths = min_depths_take(debugger)};
    if (is_live(debugger)) {
        recorder_sync(debugger->recorder);
        const GuestThread *current = debugger_current_thread(debugger);
        checkpoint.position =
            (ReplayPosition){journal_end(debugger->journal), .thread = current ? current->id : 0};
    }
    arrput(debugger->checkpoints, checkpoint);
}

void history_take_checkpoint(Debugger *debugger)
{
    add_checkpoint(debugger, mem_snapshot(debugger->machine->memory));
}

static void take_checkpoint(Debugger *debugger)
{
    history_take_checkpoint(debugger);
    const uint64_t pages = mem_snapshot_pages(arrlast(debugger->checkpoints).memory);
    const uint64_t interval = min_u64(pages * INSTRUCTIONS_PER_PAGE, LONGEST_INTERVAL);
    debugger->next_checkpoint =
        debugger->machine->instructions + max_u64(interval, SHORTEST_INTERVAL);
    debugger->changed_bytes = 0;
    if (is_live(debugger) && debugger->use == HISTORY_FOR_USER)
        forget_distant_past(debugger);
    history_thin_out(debugger, MAX_CHECKPOINTS, MAX_SAVED_PAGES);
}

/*
 * A search may come back to a place that it has passed, and then replays part of an interval. That
 * and the checkpoints cost least if an interval grows as the geometric mean of the pass's length
 * and one checkpoint's cost.
 */
static bool search_can_afford_checkpoint(const Debugger *debugger)
{
    const Checkpoint *latest = &arrlast(debugger->checkpoints);
    const double interval =
        (double)(debugger->machine->instructions - latest->instructions + debugger->changed_bytes);
    const size_t pages =
        checkpoint_pages(latest) + mem_pages_since_snapshot(debugger->machine->memory);
    return interval * interval >=
           (double)pages * INSTRUCTIONS_PER_SAVED_PAGE * (double)debugger->pass_length;
}

static void count_replay(Debugger *debugger)
{
    Checkpoint *latest = &arrlast(debugger->checkpoints);
    if (!is_live(debugger))
        latest->replayed += debugger->machine->instructions - latest->instructions;
}

/* An interval that was expected to be cheap may turn out to have saved most of a large heap. */
static void notice_scatter(Debugger *debugger)
{
    const Checkpoint *latest = &arrlast(debugger->checkpoints);
    const uint64_t interval = debugger->machine->instructions - latest->instructions;
    debugger->budget.is_scattered |= interval / INSTRUCTIONS_PER_NEW_PAGE <= CHEAP_PAGES &&
                                     mem_snapshot_pages(latest->memory) > 2 * (size_t)CHEAP_PAGES;
}

static void plan_review(Debugger *debugger)
{
    const uint64_t interval = max_u64(debugger->pass_length / REVIEWS_PER_PASS, SHORTEST_INTERVAL);
    debugger->next_checkpoint =
        debugger->is_worker
            ? UINT64_MAX
            : min_u64(debugger->machine->instructions + interval, future_nearest(debugger));
}

/* A checkpoint of the future that the replay has reached is replaced, for those after it to use. */
static void review_for_search(Debugger *debugger)
{
    Machine *machine = debugger->machine;
    const bool is_due =
        !debugger->next_checkpoint || machine->instructions >= future_nearest(debugger);
    if (!debugger->is_worker && (is_due || search_can_afford_checkpoint(debugger))) {
        future_drop_up_to(debugger, machine->instructions);
        count_replay(debugger);
        notice_scatter(debugger);
        add_checkpoint(debugger,
                       (is_due ? mem_snapshot_for_short_run : mem_snapshot)(machine->memory));
        debugger->changed_bytes = 0;
        history_thin_out(debugger, MAX_CHECKPOINTS,
                         MAX_SAVED_PAGES -
                             min_u64(future_pages(debugger), MAX_SAVED_PAGES - PAGES_FOR_PAST));
    }
    plan_review(debugger);
}

static void (*const reviews[])(Debugger *debugger) = {
    [HISTORY_FOR_USER] = take_checkpoint,
    [HISTORY_IN_BACKGROUND] = auto_checkpoints_review,
    [HISTORY_FOR_ORIGINS] = review_for_search,
};

static Stop run_source(Debugger *debugger, RunUntil until)
{
    return is_live(debugger) ? debugger->live.run(debugger->live.context, until)
                             : replay_run(debugger->replay, until);
}

void history_pause(Debugger *debugger)
{
    if (is_live(debugger))
        debugger->live.pause(debugger->live.context);
    else
        replay_pause(debugger->replay);
}

void history_note_change(Debugger *debugger, const MemoryChange *change)
{
    if (debugger->use == HISTORY_IN_BACKGROUND) {
        auto_checkpoints_note_change(debugger);
        return;
    }
    bool has_data =
        change->kind == CHANGE_WRITE || (change->kind == CHANGE_MAP && change->fd != -1);
    uint64_t size = has_data ? change->region.end - change->region.start : 0;
    const uint64_t intervals = debugger->changed_bytes / CHANGED_BYTES_PER_INTERVAL;
    debugger->changed_bytes += max_u64(size, LEAST_BYTES_PER_CHANGE);
    if (debugger->changed_bytes / CHANGED_BYTES_PER_INTERVAL > intervals && !debugger->is_worker) {
        debugger->next_checkpoint =
            min_u64(debugger->next_checkpoint, debugger->machine->instructions);
        history_pause(debugger);
    }
}

void history_open(Debugger *debugger)
{
    if (debugger->journal)
        debugger->recorder = recorder_start(
            debugger->machine, debugger->journal,
            debugger->use == HISTORY_IN_BACKGROUND ? RECORD_IN_BACKGROUND : RECORD_FOR_DEBUGGER);
    run_source(debugger, (RunUntil){.instructions = debugger->machine->instructions});
    take_checkpoint(debugger);
    if (debugger->use == HISTORY_IN_BACKGROUND)
        auto_checkpoints_start(debugger);
}

void history_serve_searches(Debugger *debugger)
{
    debugger->use = HISTORY_FOR_ORIGINS;
    for (size_t i = 0; i < arrlenu(debugger->checkpoints); i++)
        mem_snapshot_set_alarm(debugger->checkpoints[i].memory, 0, NULL, NULL);
    debugger->machine->options.traces = 0;
    debugger->machine->options.before_diagnosis = NULL;
    machine_mute_writing_tools(debugger->machine);
    mem_keep_dormant_code(debugger->machine->memory);
    replay_stop_output(debugger->replay);
}

static void leave_present(Debugger *debugger)
{
    Machine *machine = debugger->machine;
    recorder_sync(debugger->recorder);
    recorder_mute(debugger->recorder, true);
    debugger->present = machine_snapshot(machine);
    debugger->present_findings = machine->findings;
    machine->findings = findings_create();
}

/* The replay has made memory what it was; the system needs its own threads and stacks back too. */
static void return_to_present(Debugger *debugger)
{
    Machine *machine = debugger->machine;
    min_depths_restore_same_moment(debugger, debugger->present);
    machine_rearm_breakpoints(machine); /* the one that it stopped at is met anew */
    machine_drop_snapshot(debugger->present);
    debugger->present = NULL;
    findings_destroy(machine->findings);
    machine->findings = debugger->present_findings;
    recorder_mute(debugger->recorder, false);
}

void history_close(Debugger *debugger)
{
    if (debugger->present)
        return_to_present(debugger);
    drop_checkpoints_from(debugger, 0);
    arrfree(debugger->checkpoints);
    hmfree(debugger->min_depths);
    if (debugger->recorder)
        recorder_stop(debugger->recorder);
}

static bool has_run_out(const Debugger *debugger)
{
    return debugger->machine->outcome.kind != OUTCOME_RUNNING ||
           (!is_live(debugger) && replay_state(debugger->replay) != REPLAY_GOING);
}

static bool is_forked_child(const Debugger *debugger)
{
    return debugger->journal && !recorder_is_on(debugger->recorder);
}

RunResult history_run(Debugger *debugger, RunUntil until)
{
    Machine *machine = debugger->machine;
    while (!debugger->interrupted && !has_run_out(debugger)) {
        Stop stop =
            run_source(debugger, (RunUntil){min_u64(until.instructions, debugger->next_checkpoint),
                                            until.thread});
        if (is_forked_child(debugger)) {
            while (!has_run_out(debugger))
                run_source(debugger, (RunUntil){.instructions = UINT64_MAX});
            break;
        }
        if (debugger->use == HISTORY_IN_BACKGROUND && stop.kind == STOP_INTERRUPT &&
            debugger->next_checkpoint)
            break;
        bool returns = debugger->present && replay_state(debugger->replay) == REPLAY_EXHAUSTED;
        if (returns)
            return_to_present(debugger);
        if (debugger->accessed)
            return RUN_HIT_WATCHPOINT;
        if (stop.kind == STOP_BREAKPOINT && !has_run_out(debugger))
            return RUN_HIT_BREAKPOINT;
        if (has_run_out(debugger) || (stop.kind != STOP_BUDGET && !returns))
            continue;
        if (!returns && machine->instructions >= debugger->next_checkpoint)
            reviews[debugger->use](debugger);
        if (machine->instructions >= until.instructions ||
            (!returns && debugger_current_thread(debugger)->id == until.thread))
            return RUN_REACHED_LIMIT;
    }
    return RUN_HISTORY_ENDED;
}

DebugStop history_stop_reason(Debugger *debugger)
{
    if (is_forked_child(debugger))
        return stop_of_kind(debugger, DEBUG_CHILD_ENDED);
    if (debugger->machine->outcome.kind != OUTCOME_RUNNING)
        return stop_of_kind(debugger, DEBUG_ENDED);
    if (!has_run_out(debugger))
        return stop_of_kind(debugger, DEBUG_INTERRUPTED);
    DebugStop stop = stop_failed(debugger, replay_problem(debugger->replay));
    if (replay_state(debugger->replay) == REPLAY_EXHAUSTED)
        stop.kind = DEBUG_HISTORY_END;
    return stop;
}

bool history_can_go_back(Debugger *debugger)
{
    if (!is_live(debugger))
        return true;
    Recorder *recorder = debugger->recorder;
    const Region *shared = recorder_shared_region(recorder);
    if (shared) {
        (void)snprintf(debugger->message, sizeof debugger->message,
                       "going back would also change %s, which is shared with a file or another "
                       "process; a replay of a recording can go back",
                       shared->name ? shared->name : "anonymous memory");
        return false;
    }
    /* The same goes for memory that was shared at some time: history starts again. */
    if (recorder_saw_sharing(recorder, true)) {
        drop_checkpoints_from(debugger, 0);
        take_checkpoint(debugger);
    }
    return true;
}

Checkpoint *history_checkpoint_at(const Debugger *debugger, uint64_t instructions)
{
    Checkpoint *checkpoint = &arrlast(debugger->checkpoints);
    while (checkpoint->instructions > instructions)
        checkpoint--;
    return checkpoint;
}

void history_restore(Debugger *debugger, const Checkpoint *checkpoint)
{
    Machine *machine = debugger->machine;
    count_replay(debugger);
    if (is_live(debugger))
        leave_present(debugger);
    const size_t index = (size_t)(checkpoint - debugger->checkpoints);
    if (debugger->use == HISTORY_FOR_ORIGINS && !debugger->is_worker)
        future_keep_after(debugger, index);
    drop_checkpoints_from(debugger, index + 1);
    mem_restore(machine->memory, checkpoint->memory);
    machine_restore(machine, checkpoint->machine);
    machine_rearm_breakpoints(machine);
    findings_clear(machine->findings);
    replay_set_position(debugger->replay, &checkpoint->position);
    min_depths_join(min_depths_take(debugger), NULL);
    debugger->changed_bytes = 0;
    plan_review(debugger);
    breakpoints_refresh(debugger);
}

static bool pass_to(Debugger *debugger, uint64_t instructions)
{
    if (debugger->use == HISTORY_FOR_ORIGINS)
        mem_expect_run(debugger->machine->memory, instructions - debugger->machine->instructions);
    RunResult ran;
    do
        ran = history_run(debugger, (RunUntil){.instructions = instructions});
    while (ran == RUN_HIT_BREAKPOINT);
    return ran == RUN_REACHED_LIMIT;
}

void history_approach(Debugger *debugger, uint64_t distance)
{
    const Checkpoint *latest = &arrlast(debugger->checkpoints);
    /* A program that writes all over a large heap does so within a short distance too. */
    const uint64_t pace =
        debugger->budget.is_scattered ? SCATTERED_INSTRUCTIONS_PER_PAGE : INSTRUCTIONS_PER_NEW_PAGE;
    const uint64_t pages = debugger->use == HISTORY_FOR_ORIGINS
                               ? min_u64(checkpoint_pages(latest), distance / pace)
                               : 0;
    const uint64_t saving =
        EXPECTED_RETURNS * (debugger->machine->instructions - latest->instructions) +
        latest->replayed;
    if (pages <= CHEAP_PAGES || pages * INSTRUCTIONS_PER_SAVED_PAGE <= saving)
        debugger->next_checkpoint = 0;
}

static bool seek(Debugger *debugger, uint64_t instructions, uint64_t farthest_approach)
{
    const Machine *machine = debugger->machine;
    if (instructions < machine->instructions)
        history_restore(debugger, history_checkpoint_at(debugger, instructions));
    if (instructions == machine->instructions)
        return true;
    bool ignored_breakpoints = debugger->ignores_breakpoints;
    debugger->ignores_breakpoints = true;
    debugger->accessed = false;
    bool arrived = true;
    for (uint64_t before = farthest_approach; arrived && before >= NEAREST_APPROACH;
         before /= APPROACH_RATIO) {
        if (instructions - machine->instructions > 3 * before &&
            (arrived = pass_to(debugger, instructions - before)))
            history_approach(debugger, before);
    }
    arrived = arrived && pass_to(debugger, instructions);
    debugger->ignores_breakpoints = ignored_breakpoints;
    breakpoints_refresh(debugger);
    return arrived;
}

bool history_seek(Debugger *debugger, uint64_t instructions)
{
    return seek(debugger, instructions, FARTHEST_APPROACH);
}

bool history_seek_directly(Debugger *debugger, uint64_t instructions)
{
    return seek(debugger, instructions, 0);
}

uint64_t history_last_ran(Debugger *debugger, uint32_t thread, uint64_t limit)
{
    uint64_t last = 0;
    while (!last && limit > history_first(debugger)) {
        const Checkpoint *checkpoint = history_checkpoint_at(debugger, limit - 1);
        last = replay_last_ran(debugger->replay, checkpoint->position, checkpoint->instructions,
                               thread, limit);
        limit = checkpoint->instructions;
    }
    return last;
}
