/* Searches for the smallest main stack on which a program still runs as it should. */
#include "frontend/measure/minimum.h"

#include "core/base/clock.h"
#include "core/explain/report/stack_needs.h"
#include "frontend/measure/repeater.h"
#include "frontend/process/termination.h"

enum {
    ENLARGED_STACK_SIZE = 256 << 20,
    /* Below this, trying the next smaller size as well takes no time that anyone would notice. */
    SHORT_RUN_INSTRUCTIONS = 20 * 1000 * 1000,
    /* A repeat is given up at this many times the first run's length, and some more. */
    PATIENCE = 4,
    EXTRA_INSTRUCTIONS = 100 * 1000 * 1000,
    EXTRA_SECONDS = 10,
};

static struct {
    Repeater repeater;
    Optional stack_size;
    uint64_t started_ns;
} first_run;

typedef struct Search {
    TrialRequest request;
    uint64_t step;   /* SP's alignment */
    Trial last;      /* once it has a problem, no more runs are made */
    unsigned trials; /* made so far */
} Search;

typedef struct Result {
    uint64_t minimum; /* 0 for the first run's own figure */
    bool confirmed;
    Phrase verdict;
} Result;

void minimum_prepare(Settings *settings)
{
    settings->run.machine.enlarge_stacks_to = ENLARGED_STACK_SIZE;
    first_run.stack_size = settings->run.stack_size;
    first_run.started_ns = clock_ns(CLOCK_MONOTONIC);
    termination_prepare();
    first_run.repeater = repeater_start(&settings->run);
}

static bool is_stuck(const Search *search)
{
    return search->last.problem.text[0];
}

static uint64_t high_water_with(Search *search, Optional size, bool is_exact)
{
    search->request.stack_size = size;
    search->request.is_exact = is_exact;
    if (!is_stuck(search))
        search->last = repeater_try(&first_run.repeater, &search->request);
    search->trials++;
    return search->last.high_water;
}

static bool fits(Search *search, uint64_t size)
{
    return high_water_with(search, (Optional){true, size}, true) <= size;
}

static Result unconfirmed(uint64_t minimum, Phrase why)
{
    return (Result){minimum, false, phrase("not confirmed: %s", why.text)};
}

/* Widens a range from `size` until one end overflows and the other fits, and then halves it. */
static Result find_boundary(Search *search, uint64_t size, bool size_fits)
{
    uint64_t overflows = size_fits ? 0 : size;
    uint64_t enough = size;
    for (; !size_fits && enough < ENLARGED_STACK_SIZE; size_fits = fits(search, enough)) {
        overflows = enough;
        enough *= 2;
    }
    if (!size_fits)
        return unconfirmed(0, phrase("whatever size the program is given, it takes more"));
    while (enough - overflows > search->step && !is_stuck(search)) {
        uint64_t middle = overflows + align_up((enough - overflows) / 2, search->step);
        *(fits(search, middle) ? &enough : &overflows) = middle;
    }
    if (is_stuck(search))
        return unconfirmed(0, search->last.problem);
    return (Result){enough, true,
                    phrase("the use depends on the size: %u more runs found that this one fits "
                           "and %s less does not",
                           search->trials, phrase_bytes(search->step).text)};
}

/* A repeat that differs from the first run at the first run's own size says nothing of sizes. */
static Result explain_difference(Search *search, uint64_t high_water, uint64_t repeated)
{
    uint64_t control = high_water_with(search, first_run.stack_size, false);
    if (is_stuck(search))
        return unconfirmed(0, search->last.problem);
    if (control == high_water)
        return find_boundary(search, high_water, repeated <= high_water);
    return unconfirmed(max_u64(high_water, max_u64(control, repeated)),
                       phrase("the use varies between runs (%s, then %s); --seed fixes the clock, "
                              "randomness and thread order",
                              phrase_bytes(high_water).text, phrase_bytes(control).text));
}

static Search search_after(const Machine *machine)
{
    bool was_cut_short = machine->outcome.kind == OUTCOME_LIMIT;
    uint64_t taken_ns = clock_ns(CLOCK_MONOTONIC) - first_run.started_ns;
    return (Search){
        .request.max_instructions = was_cut_short
                                        ? machine->instructions
                                        : machine->instructions * PATIENCE + EXTRA_INSTRUCTIONS,
        .request.timeout_ns = taken_ns * PATIENCE + EXTRA_SECONDS * SECOND_NS,
        .step = machine->target.arch == ARCH_AARCH64 ? 16 : 4,
    };
}

/* On Linux the top stays where it is. On 3DS it moves with the size, and aligned frames with it. */
static bool should_try_smaller(const Machine *machine)
{
    return machine->target.platform == &horizon_platform &&
           machine->instructions < SHORT_RUN_INSTRUCTIONS;
}

static Result confirm(const Machine *machine, const Stack *stack)
{
    Outcome outcome = machine->outcome;
    Search search = search_after(machine);
    uint64_t high_water = stack_high_water(stack);
    if (outcome.kind == OUTCOME_RUNNING ||
        (outcome.kind != OUTCOME_EXIT && termination_is_by(outcome.code)))
        return unconfirmed(0, phrase("the run did not get to its end"));
    if (stack_overflowed_enlarged(stack))
        return stack_spec(stack)->enlarged_size
                   ? (Result){0}
                   : find_boundary(&search, high_water, fits(&search, high_water));

    uint64_t repeated = high_water_with(&search, (Optional){true, high_water}, true);
    bool ended_alike =
        search.last.outcome.kind == outcome.kind && search.last.outcome.code == outcome.code;
    if (is_stuck(&search))
        return unconfirmed(0, search.last.problem);
    if (search.last.refusal.text[0] && (repeated != high_water || !ended_alike))
        return unconfirmed(0, phrase("a repeat run is cut off from the host, and so from %s",
                                     search.last.refusal.text));
    if (repeated != high_water)
        return explain_difference(&search, high_water, repeated);
    if (should_try_smaller(machine) && high_water > search.step &&
        fits(&search, high_water - search.step) && !is_stuck(&search))
        return explain_difference(&search, high_water, high_water);
    if (!ended_alike)
        return unconfirmed(0, phrase("a run with that size did not overflow, but ended otherwise"));
    return (Result){0, true,
                    phrase("confirmed by a run with exactly that size%s",
                           outcome.kind == OUTCOME_EXIT ? "" : ", as far as the program got")};
}

static void stop_repeating(void *context, int signal_number)
{
    (void)signal_number;
    const Repeater *repeater = context;
    if (repeater->pid)
        (void)kill(repeater->pid, SIGKILL);
}

void minimum_add_to_report(Machine *machine, Report *report)
{
    const Stack *stack = stacks_main(machine->stacks);
    if (machine->outcome.kind != OUTCOME_RUNNING)
        termination_catch(stop_repeating, &first_run.repeater);
    Result result = stack && stack_high_water(stack) ? confirm(machine, stack) : (Result){0};
    repeater_stop(&first_run.repeater);
    report_add_needs(report, machine, result.minimum);
    report->needs->verdict = result.verdict;
    report->needs->confirmed = result.confirmed;

    bool is_clean = report_status((Outcome){OUTCOME_EXIT, 0}, report->findings) == 0;
    if (!is_clean && machine->outcome.kind <= OUTCOME_CRASH)
        report->status = STATUS_ERROR_FINDING;
    if (termination_signal()) {
        report->status = STATUS_SIGNAL_BASE + termination_signal();
        if (!result.confirmed)
            report->needs->verdict = unconfirmed(0, phrase("a signal stopped it")).verdict;
    }
}
