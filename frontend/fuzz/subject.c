#include "frontend/fuzz/subject.h"

#include "core/base/clock.h"
#include "core/base/containers.h"
#include "frontend/process/console.h"
#include "frontend/process/termination.h"
#include "frontend/session/deliver.h"

#include <inttypes.h>
#include <string.h>
#include <sys/time.h>

enum {
    SEARCH_ROOM = 32 << 20,
    /* So that an input which merely filled the search's room still gets its true figure. */
    REPLAY_ROOM = 256 << 20,

    TICK_US = 50 * 1000,
    RUN_SECONDS = 1,
    WHOLE_RUN_SECONDS = 10,

    /* A run is cut short after this many instructions, unless the user sets a limit. */
    LEAST_INSTRUCTIONS = 50 * 1000 * 1000,
    INSTRUCTIONS_PER_BYTE = 1000,
    TIMES_USUAL = 10,

    RESET_COST = 20 * 1000,
};

/* For the signal handlers. */
static Scheduler *volatile running;
static volatile uint64_t ticks_left;

static void on_tick(int number)
{
    (void)number;
    if (running && (ticks_left == 0 || --ticks_left == 0))
        scheduler_pause(running);
}

static void end_run_soon(void *context, int signal_number)
{
    (void)context;
    (void)signal_number;
    ticks_left = 0;
}

/* A Linux guest takes over all signals as it starts. These are meant for us. */
static void take_signals_back(void)
{
    static const int usual[] = {SIGCHLD, SIGTSTP, SIGCONT, SIGWINCH, SIGQUIT};
    termination_catch(end_run_soon, NULL);
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        (void)signal(usual[i], SIG_DFL);
    (void)sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_ONSTACK},
                    NULL);
    (void)setitimer(ITIMER_REAL, &(struct itimerval){{0, TICK_US}, {0, TICK_US}}, NULL);
}

/* False if it was stopped before it ended. */
static bool run_until(Subject *subject, uint64_t instructions, unsigned seconds)
{
    const Run *run = subject->run;
    const uint64_t limit_ns = subject->timeout_ns ? subject->timeout_ns : seconds * SECOND_NS;
    ticks_left = limit_ns / (TICK_US * 1000ULL) + 2;
    running = run->scheduler;
    while (run->machine->outcome.kind == OUTCOME_RUNNING && ticks_left &&
           run->machine->instructions < instructions)
        scheduler_run(run->scheduler, (RunUntil){.instructions = instructions});
    running = NULL;
    return run->machine->outcome.kind != OUTCOME_RUNNING;
}

/* Start-up often goes deeper than a shallow input does, and would hide every gain. */
static void measure_from_here(void *context)
{
    const Subject *subject = context;
    stacks_measure_afresh(subject->run->machine->stacks);
}

static bool load(Subject *subject, const Settings *settings, const uint8_t *input, size_t length,
                 Failure *failure)
{
    RunOptions *options = &subject->options;
    *options = settings->run;
    subject->timeout_ns = options->timeout_ns.value;
    options->timeout_ns.given = false; /* our own ticks cost less */
    options->machine.stack_room = subject->replays ? REPLAY_ROOM : SEARCH_ROOM;
    options->horizon_options.keeps_heaps_at_exit = !subject->replays;
    options->sandbox.input = input;
    options->sandbox.input_size = length;
    options->sandbox.on_first_read = subject->replays ? NULL : measure_from_here;
    options->sandbox.context = subject;
    (void)setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    subject->run = run_start(options, failure);
    take_signals_back();
    return subject->run != NULL;
}

static bool explain_idleness(const Subject *subject, bool ended, Failure *failure)
{
    Machine *machine = subject->run->machine;
    const char *program = subject->options.program, *path = subject->options.sandbox.input_path;
    const char *refusal = sandbox_refusal(subject->run->host);
    const bool is_3ds = machine->target.platform == &horizon_platform;
    if (termination_signal())
        return fail(failure, STATUS_SIGNAL_BASE + termination_signal(),
                    "interrupted before the search began");
    if (sandbox_input_was_read(subject->run->host))
        return fail(failure, STATUS_OWN_FAILURE, "%s read its first input but did not end; %s",
                    program,
                    is_3ds ? "end it with --frames or --press, or allow more time with --timeout"
                           : "--timeout allows each run more time");
    if (ended)
        print_report(&(Report){.outcome = machine->outcome, .findings = machine->findings});
    return fail(failure, STATUS_OWN_FAILURE, "%s never read its input%s%s; %s", program,
                refusal ? ", and fuzzing does not allow " : "", refusal ? refusal : "",
                path     ? "check that it opens the file that @@ or --input-at names"
                : is_3ds ? "name the file that it opens, as in --input-at sdmc:/level.dat"
                         : "that is stdin, unless an argument @@ or --input-at makes it a file");
}

/* Runs are repeatable, so the first one tells where to stop the second. */
static void save_before_input(Subject *subject, uint64_t seen_at)
{
    Run *run = subject->run;
    run_reset(run);
    if (seen_at > 1 && !run_until(subject, seen_at - 1, WHOLE_RUN_SECONDS) &&
        sandbox_input_seen_at(run->host) == UINT64_MAX && sandbox_can_save(run->host)) {
        subject->start_up = run->machine->instructions;
        run_save(run);
    }
}

bool subject_start(Subject *subject, const Settings *settings, const uint8_t *input, size_t length,
                   Failure *failure)
{
    *subject = (Subject){0};
    if (!load(subject, settings, input, length, failure))
        return false;
    Run *run = subject->run;
    run_save(run);
    const bool ended = run_until(subject, UINT64_MAX, WHOLE_RUN_SECONDS);
    if (!ended || !sandbox_input_was_read(run->host))
        return explain_idleness(subject, ended, failure);
    const uint64_t total = run->machine->instructions;
    save_before_input(subject, sandbox_input_seen_at(run->host));
    subject->usual = total - subject->start_up;
    return true;
}

void subject_replay(Subject *subject, const Settings *settings, const uint8_t *input, size_t length)
{
    Failure failure;
    *subject = (Subject){.replays = true};
    if (!load(subject, settings, input, length, &failure))
        fatal("%s", failure.message);
    subject->cut_short = !run_until(subject, UINT64_MAX, WHOLE_RUN_SECONDS);
}

void subject_stop(Subject *subject)
{
    run_destroy(subject->run);
    subject->run = NULL;
    arrfree(subject->results);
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

const FuzzResult *subject_result(const Subject *subject, const char *name)
{
    for (size_t i = 0; i < arrlenu(subject->results); i++) {
        if (strcmp(subject->results[i].name, name) == 0)
            return &subject->results[i];
    }
    return NULL;
}

static void add_stack(Subject *subject, const Stack *stack)
{
    const StackSpec *spec = stack_spec(stack);
    if (!stack_peak(stack) && spec->kind != STACK_MAIN)
        return;
    FuzzResult result = result_of_stack(spec);
    /* All that run out of room are equally deep, so that the shortest is kept. */
    result.peak =
        stack_passed_its_room(stack) ? max_u64(spec->room, spec->size) : stack_peak(stack);
    result.out_of_room = stack_passed_its_room(stack);
    result.outgrown = stack_outgrown(stack) || result.out_of_room;
    FuzzResult *alike = (FuzzResult *)subject_result(subject, result.name);
    if (!alike)
        arrput(subject->results, result);
    else if (result.peak > alike->peak)
        *alike = result;
}

static void collect_results(Subject *subject)
{
    const Machine *machine = subject->run->machine;
    Finding *const *findings = findings_list(machine->findings);
    FuzzResult crash;
    for (size_t i = 0; i < stacks_count(machine->stacks); i++)
        add_stack(subject, stacks_at(machine->stacks, i));
    for (size_t i = 0; i < arrlenu(findings); i++) {
        if (result_of_finding(findings[i], &crash))
            arrput(subject->results, crash);
    }
    if (subject->cut_short && !termination_signal())
        arrput(subject->results, (FuzzResult){.name = HANG_NAME});
}

void subject_run(Subject *subject, const uint8_t *input, size_t length)
{
    Run *run = subject->run;
    const uint64_t allowed =
        LEAST_INSTRUCTIONS + INSTRUCTIONS_PER_BYTE * length + TIMES_USUAL * subject->usual;
    const bool user_limits = subject->options.max_instructions.given || subject->timeout_ns;
    run_reset(run);
    sandbox_set_input(run->host, input, length);
    subject->cut_short =
        !run_until(subject, user_limits ? UINT64_MAX : subject->start_up + allowed,
                   subject->usual > LEAST_INSTRUCTIONS ? WHOLE_RUN_SECONDS : RUN_SECONDS) ||
        (subject->options.max_instructions.given &&
         run->machine->instructions >= subject->options.max_instructions.value);
    subject->cost = run->machine->instructions - subject->start_up + length + RESET_COST;

    arrsetlen(subject->results, 0);
    if (sandbox_input_was_read(run->host))
        collect_results(subject);
    if (!subject->ledger)
        return;
    subject->ledger->board->runs++;
    subject->ledger->board->cut_short += subject->cut_short && !termination_signal();
    for (size_t i = 0; i < arrlenu(subject->results); i++)
        ledger_offer(subject->ledger, &subject->results[i], input, length);
}
