/* faultline explore: search for a thread schedule that fails, reduce it, and print its
 * interleaving. */
#include "core/base/containers.h"
#include "frontend/cli/commands.h"
#include "frontend/explore/jobs.h"
#include "frontend/explore/reduce.h"
#include "frontend/explore/summary.h"
#include "frontend/output/text.h"
#include "frontend/process/console.h"
#include "frontend/process/termination.h"
#include "frontend/session/throwaway.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_RUNS = 10 * 1000,
    DEFAULT_SECONDS = 60,
    SECONDS_BETWEEN_LINES = 10,
    LEAST_SECONDS_TO_REDUCE = 10,

    /* A run hangs if it takes this many instructions more than so many times the first run's. */
    HANG_INSTRUCTIONS = 200 * 1000 * 1000,
    HANG_TIMES_FIRST_RUN = 100,
    /* Reducing a hang's schedule takes many runs, so they get this much less. */
    REDUCING_DIVISOR = 25,
};

typedef struct Search {
    Settings *settings;
    Trials trials;
    Jobs jobs;
    uint64_t started_ns, shown_ns;
    bool on_terminal;
} Search;

static bool settle_options(Settings *settings, Failure *failure)
{
    FuzzOptions *options = &settings->fuzz;
    if (!options->duration_ns.given)
        options->duration_ns.value = options->runs ? UINT64_MAX : DEFAULT_SECONDS * SECOND_NS;
    if (!options->runs)
        options->runs = options->duration_ns.given ? UINT64_MAX : DEFAULT_RUNS;
    settings->run.seed.given = true; /* the same schedule must give the same run */
    settings->run.sandbox.is_repeat = true;
    settings->run.horizon_options.frontend.stdout_is_terminal = isatty(STDOUT_FILENO);
    if (settings->run.schedule)
        return fail(failure, STATUS_OWN_FAILURE,
                    "explore makes its own schedules; give --schedule to `run` or `debug`");
    if (options->jobs > MAX_JOBS)
        return fail(failure, STATUS_OWN_FAILURE, "--jobs is at most %d", MAX_JOBS);
    return true;
}

static uint64_t ns_from_now(uint64_t duration_ns)
{
    const uint64_t now = clock_ns(CLOCK_MONOTONIC);
    return now + min_u64(duration_ns, UINT64_MAX - now);
}

static void show_progress(Search *search)
{
    const uint64_t period = search->on_terminal ? SECOND_NS / 4 : SECONDS_BETWEEN_LINES * SECOND_NS;
    const uint64_t elapsed = clock_ns(CLOCK_MONOTONIC) - search->started_ns;
    if (elapsed - search->shown_ns < period)
        return;
    search->shown_ns = elapsed;
    const uint64_t runs = search->jobs.shared ? search->jobs.shared->finished : 0;
    const Phrase line =
        phrase("%s%" PRIu64 " s: %s schedules (%s a second), %s instructions use shared memory%s",
               search->on_terminal ? "\r" : "", (uint64_t)(elapsed / SECOND_NS), grouped(runs).text,
               grouped((uint64_t)((double)runs * SECOND_NS / (double)elapsed)).text,
               grouped(search->trials.points_added).text, search->on_terminal ? "\033[K" : "\n");
    console_write(line.text, strlen(line.text));
}

static void on_tick(void *context)
{
    Search *search = context;
    if (search->jobs.shared && search->jobs.shared->is_over)
        search->trials.deadline_ns = 0;
    if (!search->jobs.shared || search->jobs.is_first)
        show_progress(search);
}

/* Stdin is read only for a program that wants it, as it may be a pipe that nobody closes. */
static bool run_first(Search *search, Verdict *verdict, Failure *failure)
{
    Settings *settings = search->settings;
    Trials *trials = &search->trials;
    const bool has_input = settings->run.sandbox.enabled;
    throwaway_configure(settings);
    settings->run.sandbox.show_output = false;
    if (!trials_start(trials, &settings->run, failure))
        return false;
    *verdict = trials_run_first(trials);
    if (has_input || !sandbox_input_was_read(trials->run->host))
        return true;
    return throwaway_take_stdin(settings, failure) && run_first(search, verdict, failure);
}

static bool judge_first_run(const Search *search, Verdict verdict, Failure *failure)
{
    const Run *run = search->trials.run;
    const char *program = search->settings->run.program, *refusal = sandbox_refusal(run->host);
    if (termination_signal())
        return fail(failure, STATUS_SIGNAL_BASE + termination_signal(),
                    "interrupted before the search began");
    if (verdict.kind == VERDICT_UNFINISHED)
        return fail(failure, STATUS_OWN_FAILURE, "%s did not end in the time for the search; %s",
                    program,
                    run->machine->target.platform == &horizon_platform
                        ? "end it with --frames or --press, or allow more with --seconds"
                        : "allow more with --seconds, or call it a hang with --timeout");
    if (verdict_is_failure(verdict) && refusal)
        return fail(failure, STATUS_OWN_FAILURE,
                    "%s fails at once, and explore does not allow %s, which it tried", program,
                    refusal);
    return true;
}

static void try_schedules(Search *search)
{
    Trials *trials = &search->trials;
    SharedSearch *shared = search->jobs.shared;
    while (!shared->is_over && !termination_signal() &&
           clock_ns(CLOCK_MONOTONIC) < trials->deadline_ns) {
        const uint64_t number = atomic_fetch_add(&shared->started, 1) + 1;
        if (number >= search->settings->fuzz.runs)
            return;
        const Verdict verdict = trials_search(trials, number);
        if (verdict.kind == VERDICT_UNFINISHED)
            break;
        const uint64_t finished = atomic_fetch_add(&shared->finished, 1) + 1;
        if (verdict_is_failure(verdict))
            jobs_offer_failure(&search->jobs, verdict, finished, trials->executed);
    }
    shared->is_over = true;
}

/* Descriptors of the sandbox cannot be shared, so each further job loads the program. */
static bool search_on_all_jobs(Search *search, Verdict first, Failure *failure)
{
    Trials *trials = &search->trials;
    const bool goes_on = trials->has_threads && !verdict_is_failure(first);
    if (!jobs_start(&search->jobs, goes_on ? search->settings->fuzz.jobs : 1, failure))
        return false;
    if (!search->jobs.is_first && trials_start(trials, &search->settings->run, failure))
        (void)trials_run_first(trials);
    if (search->jobs.is_first)
        search->jobs.shared->finished++;
    if (verdict_is_failure(first))
        jobs_offer_failure(&search->jobs, first, 1, trials->executed);
    if (goes_on && trials->run) {
        if (!search->settings->run.max_instructions.given && !trials->timeout_ns)
            trials->instruction_limit =
                HANG_INSTRUCTIONS + HANG_TIMES_FIRST_RUN * trials->first_run_length;
        try_schedules(search);
    }
    return jobs_end(&search->jobs, failure);
}

static void reduce(Search *search, FailedSchedule *failed)
{
    Trials *trials = &search->trials;
    const uint64_t limit = trials->instruction_limit;
    trials->on_tick = NULL;
    trials->deadline_ns =
        ns_from_now(max_u64(failed->search.duration_ns, LEAST_SECONDS_TO_REDUCE * SECOND_NS));
    ScheduleInterval *reduced = NULL;
    for (size_t i = 0; i < arrlenu(failed->schedule); i++)
        arrput(reduced, failed->schedule[i]);
    if (limit != UINT64_MAX)
        trials->instruction_limit = limit / REDUCING_DIVISOR;
    reduce_schedule(trials, failed->verdict, &reduced);
    trials->instruction_limit = limit;
    trials->deadline_ns = UINT64_MAX;
    const bool holds = failed->verdict.kind != VERDICT_RUNS_ON ||
                       verdicts_agree(trials_follow(trials, reduced), failed->verdict);
    if (holds)
        ARRAY_ASSIGN(failed->schedule, reduced);
    arrfree(reduced);
}

int command_explore(Settings *settings)
{
    static Search search; /* the process ends with it */
    Trials *trials = &search.trials;
    Failure failure;
    Verdict first;
    termination_prepare();
    const bool wants_throwaway = settings->run.sandbox.enabled;
    if (!settle_options(settings, &failure))
        return console_failure(&failure);
    search = (Search){.settings = settings,
                      .trials = {.deadline_ns = ns_from_now(settings->fuzz.duration_ns.value),
                                 .on_tick = on_tick,
                                 .context = &search},
                      .started_ns = clock_ns(CLOCK_MONOTONIC),
                      .on_terminal = isatty(console_descriptor())};
    const bool searched = run_first(&search, &first, &failure) &&
                          judge_first_run(&search, first, &failure) &&
                          search_on_all_jobs(&search, first, &failure);
    if (search.on_terminal && search.shown_ns)
        console_write("\r\033[K", strlen("\r\033[K"));
    if (!searched)
        return console_failure(&failure);

    const SharedSearch *shared = search.jobs.shared;
    const SearchSummary summary = {.runs =
                                       shared->has_failure ? shared->failed_run : shared->finished,
                                   .duration_ns = clock_ns(CLOCK_MONOTONIC) - search.started_ns};
    if (!shared->has_failure)
        return report_no_failure(settings, trials, &summary);
    static FailedSchedule failed;
    failed = (FailedSchedule){summary, shared->verdict, .needs_throwaway = wants_throwaway};
    for (size_t i = 0; i < shared->interval_count; i++)
        arrput(failed.schedule, shared->intervals[i]);
    reduce(&search, &failed);
    return report_failure(settings, trials, &failed);
}
