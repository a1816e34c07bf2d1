/* Runs the program under test on one input after another, resetting it in between. */
#include "frontend/fuzz/target.h"

#include "core/base/clock.h"
#include "core/base/containers.h"
#include "core/debug/origin/origin.h"
#include "core/tools/call_depths/call_depths.h"
#include "core/tools/leaks/leaks.h"
#include "frontend/process/console.h"
#include "frontend/process/termination.h"
#include "frontend/session/deliver.h"
#include "frontend/session/throwaway.h"
#include "frontend/session/ticks.h"
#include "frontend/session/tool_outputs.h"

#include <inttypes.h>
#include <string.h>

enum {
    SEARCH_STACK_SIZE = 32 << 20,
    /* So that an input which merely filled the search's room still gets its true figure. */
    REPLAY_STACK_SIZE = 256 << 20,

    RUN_SECONDS = 1,
    WHOLE_RUN_SECONDS = 10,

    /* A run is cut short after this many instructions, unless the user sets a limit. */
    LEAST_INSTRUCTIONS = 50 * 1000 * 1000,
    INSTRUCTIONS_PER_BYTE = 1000,
    TIMES_USUAL = 10,
    SHORT_LIMIT_INSTRUCTIONS = 1000 * 1000, /* in place of the least */

    RESET_COST = 20 * 1000,
    LONG_INPUT = 16 << 10, /* which gets as much time as a whole run */
};

/* False if it was stopped before it ended. */
static bool run_until(FuzzTarget *target, uint64_t instructions, unsigned seconds)
{
    const Run *run = target->run;
    const uint64_t limit_ns = target->timeout_ns ? target->timeout_ns : seconds * SECOND_NS;
    const int signalled = termination_signal();
    ticks_pause(run->scheduler);
    for (const uint64_t last = ticks_count() + limit_ns / TICK_NS + 1;
         run->machine->outcome.kind == OUTCOME_RUNNING && ticks_count() <= last &&
         termination_signal() == signalled && run->machine->instructions < instructions;) {
        if (target->history)
            debugger_run_on(target->history);
        else
            scheduler_run(run->scheduler, (RunUntil){.instructions = instructions});
    }
    ticks_pause(NULL);
    return run->machine->outcome.kind != OUTCOME_RUNNING;
}

/* Start-up often goes deeper than a shallow input does, and would hide every gain. */
static void measure_from_here(void *context)
{
    const FuzzTarget *target = context;
    stacks_measure_afresh(target->run->machine->stacks);
}

static bool load(FuzzTarget *target, const Settings *settings, const uint8_t *input, size_t length,
                 Failure *failure)
{
    RunOptions *options = &target->options;
    *options = settings->run;
    target->timeout_ns = options->timeout_ns.value;
    options->timeout_ns.given = false; /* our own ticks cost less */
    options->machine.enlarge_stacks_to = target->replays ? REPLAY_STACK_SIZE : SEARCH_STACK_SIZE;
    options->horizon_options.keeps_heaps_at_exit = !target->replays;
    options->sandbox.input = input;
    options->sandbox.input_size = length;
    if (!target->replays && !settings->entry.function)
        options->sandbox.on_first_read = measure_from_here;
    options->sandbox.context = target;
    target->entry_options =
        (EntryOptions){settings->entry.function,
                       .on_entry = target->replays ? NULL : measure_from_here, .context = target};
    throwaway_add_entry(options, &target->entry_options);
    ticks_stop();
    target->run = run_start(options, failure);
    ticks_start();
    if (!target->run)
        return false;
    target->entry = machine_tool(target->run->machine, &entry_tool);
    target->calls = machine_tool(target->run->machine, &call_depths_tool);
    target->finishes = machine_options_have_tool(&options->machine, &leaks_tool);
    return true;
}

/* The instruction count when the program first learnt anything about the input, or UINT64_MAX. */
static uint64_t input_seen_at(const FuzzTarget *target)
{
    return target->entry ? entry_called_at(target->entry)
                         : sandbox_input_seen_at(target->run->host);
}

static bool input_was_read(const FuzzTarget *target)
{
    return target->entry ? input_seen_at(target) != UINT64_MAX
                         : sandbox_input_was_read(target->run->host);
}

static bool explain_idleness(const FuzzTarget *target, bool ended, Failure *failure)
{
    Machine *machine = target->run->machine;
    const char *program = target->options.program, *path = target->options.sandbox.input_path;
    const char *refusal = sandbox_refusal(target->run->host);
    const bool is_3ds = machine->target.platform == &horizon_platform;
    if (termination_signal())
        return fail(failure, STATUS_SIGNAL_BASE + termination_signal(),
                    "interrupted before the search began");
    if (target->entry && input_was_read(target))
        return fail(failure, STATUS_OWN_FAILURE,
                    "%s did not return from the first input; --timeout allows each run more time",
                    target->entry_options.function);
    if (input_was_read(target))
        return fail(failure, STATUS_OWN_FAILURE, "%s read its first input but did not end; %s",
                    program,
                    is_3ds ? "end it with --frames or --press, or allow more time with --timeout"
                           : "--timeout allows each run more time");
    if (ended)
        print_report(&(Report){.outcome = machine->outcome, .findings = machine->findings});
    if (target->entry)
        return fail(failure, STATUS_OWN_FAILURE, "%s", entry_why_not_called(target->entry).text);
    return fail(failure, STATUS_OWN_FAILURE, "%s never read its input%s%s; %s", program,
                refusal ? ", and fuzzing does not allow " : "", refusal ? refusal : "",
                path     ? "check that it opens the file that @@ or --input-at names"
                : is_3ds ? "name the file that it opens, as in --input-at sdmc:/level.dat"
                         : "that is stdin, unless an argument @@ or --input-at makes it a file");
}

/* Runs are repeatable, so the first one tells where to stop the second. */
static void save_before_input(FuzzTarget *target, uint64_t seen_at)
{
    Run *run = target->run;
    run_reset(run);
    if (seen_at > 1 && !run_until(target, seen_at - 1, WHOLE_RUN_SECONDS) &&
        input_seen_at(target) == UINT64_MAX && sandbox_can_save(run->host)) {
        target->start_up = run->machine->instructions;
        run_save(run);
    }
}

bool target_start(FuzzTarget *target, const Settings *settings, const uint8_t *input, size_t length,
                  Failure *failure)
{
    *target = (FuzzTarget){0};
    if (!load(target, settings, input, length, failure))
        return false;
    Run *run = target->run;
    run_save(run);
    const bool ended = run_until(target, UINT64_MAX, WHOLE_RUN_SECONDS);
    if (!ended || !input_was_read(target))
        return explain_idleness(target, ended, failure);
    const uint64_t total = run->machine->instructions;
    tool_outputs_clear(settings, run->machine); /* as start-up is about to be run again */
    save_before_input(target, input_seen_at(target));
    target->usual = total - target->start_up;
    return true;
}

bool target_calls_entry(const Settings *settings, const uint8_t *input, size_t length)
{
    FuzzTarget target = {0};
    Failure failure;
    if (!load(&target, settings, input, length, &failure))
        return false;
    Symbol symbol;
    const bool has_it =
        symbols_find(target.run->machine->symbols, settings->entry.function, &symbol);
    if (has_it)
        run_until(&target, UINT64_MAX, WHOLE_RUN_SECONDS);
    const bool calls = input_was_read(&target);
    target_stop(&target);
    return calls;
}

void target_replay(FuzzTarget *target, const Settings *settings, const uint8_t *input,
                   size_t length)
{
    Failure failure;
    *target = (FuzzTarget){.replays = true};
    if (!load(target, settings, input, length, &failure))
        fatal("%s", failure.message);
    target->history = debugger_in_background(target->run->machine, run_live_system(target->run));
    target->cut_short = !run_until(target, UINT64_MAX, WHOLE_RUN_SECONDS);

    Finding *crash = origin_pending_finding(target->run->machine);
    if (crash)
        origin_explain(target->history, crash, NULL);
    debugger_destroy(target->history);
    target->history = NULL;
}

void target_stop(FuzzTarget *target)
{
    run_destroy(target->run);
    target->run = NULL;
    arrfree(target->results);
}

FuzzResult result_of_stack(const StackSpec *spec)
{
    static const char *const kinds[] = {
        [STACK_THREAD] = "thread", [STACK_SIGNAL] = "signal", [STACK_OTHER] = "coroutine"};
    FuzzResult result = {.name = "stacks/main", .size = spec->size, .is_stack = true};
    if (spec->kind != STACK_MAIN) /* all of one size stand or fall by the deepest of them */
        (void)snprintf(result.name, sizeof result.name, "stacks/%s-%" PRIu64, kinds[spec->kind],
                       spec->size);
    return result;
}

/* The program's own code, as all calls of memcpy or abort end at the same instruction. */
static GuestAddr place_of(const Finding *finding)
{
    const BacktraceFrame *frames = finding->backtrace.frames;
    const bool wild = finding->kind == FINDING_UNMAPPED_FETCH;
    GuestAddr place = wild ? 0 : finding->pc;
    for (size_t i = arrlenu(frames); i-- > max_u64(finding->blamed_frame, wild);) {
        if (i == max_u64(finding->blamed_frame, wild) && !place)
            place = frames[i].pc;
        if (frames[i].place.file && !frame_is_in_toolchain(&frames[i]))
            place = frames[i].pc;
    }
    return place;
}

bool result_of_finding(const Finding *finding, FuzzResult *result)
{
    if (finding->severity != SEVERITY_ERROR || finding->consequence ||
        finding->kind == FINDING_STACK_OVERFLOW || finding->kind == FINDING_STACK_BUDGET ||
        finding->kind == FINDING_LIMIT)
        return false;
    *result = (FuzzResult){0};
    (void)snprintf(result->name, sizeof result->name, "crashes/%s-%08" PRIx64,
                   finding_kinds[finding->kind].name, place_of(finding));
    return true;
}

const FuzzResult *target_result(const FuzzTarget *target, const char *name)
{
    for (size_t i = 0; i < arrlenu(target->results); i++) {
        if (strcmp(target->results[i].name, name) == 0)
            return &target->results[i];
    }
    return NULL;
}

static void add_stack(FuzzTarget *target, const Stack *stack)
{
    const StackSpec *spec = stack_spec(stack);
    if (!stack_peak(stack) && spec->kind != STACK_MAIN)
        return;
    FuzzResult result = result_of_stack(spec);
    /* All that run out of room are equally deep, so that the shortest is kept. */
    result.peak = stack_overflowed_enlarged(stack) ? max_u64(spec->enlarged_size, spec->size)
                                                   : stack_peak(stack);
    result.overflowed_enlarged = stack_overflowed_enlarged(stack);
    result.cut_short = target->cut_short;
    result.outgrown = stack_outgrown(stack) || result.overflowed_enlarged;
    FuzzResult *alike = (FuzzResult *)target_result(target, result.name);
    if (!alike)
        arrput(target->results, result);
    else if (result.peak > alike->peak)
        *alike = result;
}

static void collect_results(FuzzTarget *target)
{
    const Machine *machine = target->run->machine;
    Finding *const *findings = findings_list(machine->findings);
    FuzzResult crash;
    for (size_t i = 0; i < stacks_count(machine->stacks); i++)
        add_stack(target, stacks_at(machine->stacks, i));
    for (size_t i = 0; i < arrlenu(findings); i++) {
        if (result_of_finding(findings[i], &crash))
            arrput(target->results, crash);
    }
    if (target->cut_short && !termination_signal())
        arrput(target->results, (FuzzResult){.name = HANG_NAME});
}

void target_run(FuzzTarget *target, const uint8_t *input, size_t length)
{
    Run *run = target->run;
    const uint64_t allowed =
        (target->has_short_limit ? SHORT_LIMIT_INSTRUCTIONS : LEAST_INSTRUCTIONS) +
        INSTRUCTIONS_PER_BYTE * length + TIMES_USUAL * target->usual;
    const bool user_limits = target->options.max_instructions.given || target->timeout_ns;
    run_reset(run);
    if (target->entry)
        entry_set_input(target->entry, (Bytes){input, length});
    else
        sandbox_set_input(run->host, input, length);
    if (target->calls)
        call_depths_begin(target->calls, !target->ignores_calls);
    const bool is_slow = target->usual > LEAST_INSTRUCTIONS || length > LONG_INPUT;
    target->cut_short = !run_until(target, user_limits ? UINT64_MAX : target->start_up + allowed,
                                   is_slow ? WHOLE_RUN_SECONDS : RUN_SECONDS) ||
                        (target->options.max_instructions.given &&
                         run->machine->instructions >= target->options.max_instructions.value);
    target->cost = run->machine->instructions - target->start_up + length + RESET_COST;
    target->total_cost += target->cost;

    arrsetlen(target->results, 0);
    if (input_was_read(target)) {
        if (target->finishes)
            machine_finish(run->machine);
        collect_results(target);
    }
    if (!target->store)
        return;
    target->store->shared->runs++;
    target->store->shared->cost += target->cost;
    if (target->is_too_long || (target->has_short_limit && target->cut_short))
        return;
    target->store->shared->cut_short += target->cut_short && !termination_signal();
    for (size_t i = 0; i < arrlenu(target->results); i++)
        result_store_offer(target->store, &target->results[i], input, length);
}

void target_run_quickly(FuzzTarget *target, const uint8_t *input, size_t length)
{
    target->ignores_calls = true;
    target_run(target, input, length);
    target->ignores_calls = false;
}

bool target_may_run(const FuzzTarget *target)
{
    const SharedResults *shared = target->store->shared;
    return !shared->stop && shared->runs < shared->run_limit;
}
