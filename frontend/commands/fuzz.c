/* faultline fuzz: check the program, set AFL++ on it, watch, and report what it found. */
#include "core/base/clock.h"
#include "core/base/containers.h"
#include "frontend/cli/commands.h"
#include "frontend/fuzz/afl.h"
#include "frontend/fuzz/corpus_replay.h"
#include "frontend/fuzz/depth_search.h"
#include "frontend/fuzz/dictionary.h"
#include "frontend/fuzz/worker.h"
#include "frontend/output/text.h"
#include "frontend/process/console.h"
#include "frontend/process/termination.h"
#include "frontend/session/throwaway.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLACEHOLDER "@@"
#define LIBFUZZER_ENTRY "LLVMFuzzerTestOneInput"

enum {
    USUAL_SECONDS = 60,
    SECONDS_BETWEEN_LINES = 10,
};

typedef struct Campaign {
    Settings *settings;
    uint8_t **seeds; /* an stb_ds array of them */
    Folder folder;
    ResultStore store;
    FuzzTarget target;
    Summary summary;
} Campaign;

static bool settle_options(Settings *settings, Failure *failure)
{
    FuzzOptions *options = &settings->fuzz;
    options->max_length = options->max_length ? options->max_length : MAX_INPUT_LENGTH;
    options->jobs = options->jobs ? options->jobs : 1;
    if (!options->duration_ns.given)
        options->duration_ns.value = options->runs ? UINT64_MAX : USUAL_SECONDS * SECOND_NS;
    options->seed = settings->run.seed;
    if (!settings->run.seed.given) { /* the same input must give the same run */
        settings->run.seed = (Optional){true, 0};
        arrput(settings->given, alloc_string("--seed=0"));
    }
    if (!options->output || !options->output[0])
        return fail(failure, STATUS_OWN_FAILURE, "fuzz needs --output, a folder for what it finds");
    if (options->max_length > MAX_INPUT_LENGTH)
        return fail(failure, STATUS_OWN_FAILURE, "--max-length is at most 1M, as in AFL++");
    if (options->jobs > MAX_JOBS)
        return fail(failure, STATUS_OWN_FAILURE, "--jobs is at most %d", MAX_JOBS);
    return true;
}

static bool choose_input_path(Settings *settings, Failure *failure)
{
    RunOptions options = settings->run;
    options.sandbox.enabled = true;
    Run *run = run_start(&options, failure);
    if (!run)
        return false;
    const bool is_3ds = run->machine->target.platform == &horizon_platform;
    settings->input_at = is_3ds ? "sdmc:/input" : "/faultline/input";
    run_destroy(run);
    return true;
}

static bool fill_placeholders(Settings *settings, Failure *failure)
{
    for (size_t i = 1; i < settings->operand_count; i++) {
        const char *word = settings->operands[i], *at = strstr(word, PLACEHOLDER);
        if (at && !settings->input_at && !choose_input_path(settings, failure))
            return false;
        if (at)
            settings->operands[i] = alloc_printf("%.*s%s%s", (int)(at - word), word,
                                                 settings->input_at, at + strlen(PLACEHOLDER));
    }
    return true;
}

static bool load_seeds(Campaign *campaign, Failure *failure)
{
    const FuzzOptions *options = &campaign->settings->fuzz;
    const int error = options->input ? load_inputs(options->input, &campaign->seeds) : 0;
    if (error)
        return fail(failure, STATUS_OWN_FAILURE, "cannot read the inputs in %s: %s", options->input,
                    strerror(error));
    size_t bytes = 0;
    for (size_t i = 0; i < arrlenu(campaign->seeds); i++) {
        const size_t length = min_u64(arrlenu(campaign->seeds[i]), options->max_length);
        arrsetlen(campaign->seeds[i], length);
        bytes += length;
    }
    if (!bytes) { /* AFL++ needs one that is not empty */
        uint8_t *seed = NULL;
        arrput(seed, '\n');
        arrput(campaign->seeds, seed);
    }
    return true;
}

static void detect_entry(Settings *settings, const uint8_t *input)
{
    if (settings->entry.function)
        return;
    settings->entry.function = LIBFUZZER_ENTRY;
    if (target_calls_entry(settings, input, arrlenu(input)))
        arrput(settings->given, alloc_string("--entry=" LIBFUZZER_ENTRY));
    else
        settings->entry.function = NULL;
}

/* The output folder is touched only once the program has shown that it can be fuzzed. */
static bool prepare(Campaign *campaign, Failure *failure)
{
    Settings *settings = campaign->settings;
    const FuzzOptions *options = &settings->fuzz;
    static char *keywords; /* kept to the end, like the campaign */
    if (!load_seeds(campaign, failure) ||
        !dictionary_load(options->dictionary, &keywords, failure) || !afl_check(failure) ||
        !fill_placeholders(settings, failure))
        return false;
    throwaway_configure(settings);
    const uint8_t *first = campaign->seeds[0];
    detect_entry(settings, first);
    if (!target_start(&campaign->target, settings, first, arrlenu(first), failure) ||
        !folder_open(&campaign->folder, options->output, options->sync, failure) ||
        !result_store_create(&campaign->store, options->output,
                             settings->run.linux_options.environment, failure))
        return false;
    campaign->target.store = &campaign->store;
    campaign->store.shared->run_limit = options->runs ? options->runs : UINT64_MAX;
    folder_write(options->output, FIRST_INPUT_NAME, first, arrlenu(first));
    if (keywords) {
        folder_write(options->output, DICTIONARY_NAME, keywords, strlen(keywords));
        settings->fuzz.dictionary = alloc_printf("%s/" DICTIONARY_NAME, options->output);
    }
    folder_gather_queues(&campaign->folder);
    for (size_t i = 0; i < arrlenu(campaign->seeds); i++)
        folder_add_seed(&campaign->folder, campaign->seeds[i], arrlenu(campaign->seeds[i]));

    /* The program may have changed, so what earlier inputs do is measured again. */
    uint8_t **earlier = folder_take_earlier(&campaign->folder);
    for (size_t i = 0; i < arrlenu(earlier); i++)
        target_run(&campaign->target, earlier[i],
                   min_u64(arrlenu(earlier[i]), options->max_length));
    /* Neither a resumed campaign nor another machine should repeat the same search. */
    settings->fuzz.seed.given &= !earlier && !options->sync;
    campaign->store.shared->seed = options->seed.given ? options->seed.value : arc4random();
    free_inputs(earlier);
    for (size_t i = 0; i < arrlenu(campaign->seeds) && !termination_signal(); i++)
        target_run(&campaign->target, campaign->seeds[i], arrlenu(campaign->seeds[i]));
    return true;
}

static bool has_no_limit(const Campaign *campaign)
{
    return recursion_has_no_limit(result_store_worst_recursion(&campaign->store, NULL));
}

static void show_progress(const Campaign *campaign, uint64_t elapsed_ns, bool in_place)
{
    const SharedResults *shared = campaign->store.shared;
    const FuzzRecord *deepest = result_store_deepest(&campaign->store);
    const FuzzResult best = deepest ? deepest->best : (FuzzResult){0};
    unsigned crashes = 0;
    for (unsigned i = 0; i < shared->record_count; i++)
        crashes += strncmp(shared->records[i].best.name, "crashes/", strlen("crashes/")) == 0;
    const uint64_t rate = (uint64_t)((double)shared->runs * SECOND_NS / (double)elapsed_ns);
    const Phrase line =
        phrase("%s%" PRIu64 " s: %s runs (%s a second), deepest %s%s%s bytes%s, crashes %u%s",
               in_place ? "\r" : "", (uint64_t)(elapsed_ns / SECOND_NS), grouped(shared->runs).text,
               grouped(rate).text, grouped(best.peak).text, best.size ? " of " : "",
               best.size ? grouped(best.size).text : "",
               has_no_limit(campaign) ? " and no limit" : "", crashes, in_place ? "\033[K" : "\n");
    console_write(line.text, strlen(line.text));
}

static bool check_jobs(Campaign *campaign, const pid_t *jobs, Failure *failure)
{
    for (unsigned job = 0; job < campaign->settings->fuzz.jobs; job++) {
        int status = 0;
        if (waitpid(jobs[job], &status, WNOHANG) <= 0)
            continue;
        *failure = campaign->store.shared->failure;
        return failure->status ? false : afl_failed(&campaign->folder, job, failure);
    }
    return true;
}

static bool search(Campaign *campaign, Failure *failure)
{
    const FuzzOptions *options = &campaign->settings->fuzz;
    SharedResults *shared = campaign->store.shared;
    const bool on_terminal = isatty(console_descriptor());
    const uint64_t period = on_terminal ? SECOND_NS / 4 : SECONDS_BETWEEN_LINES * SECOND_NS;
    const uint64_t started = clock_ns(CLOCK_MONOTONIC);
    pid_t jobs[MAX_JOBS] = {0};
    for (unsigned job = 0; job < options->jobs; job++)
        jobs[job] = afl_start(campaign->settings, &campaign->folder, campaign->store.fd, job);

    bool healthy = true, had_no_limit = false;
    uint64_t elapsed = 0;
    for (uint64_t shown = 0; healthy && !shared->stop && !termination_signal() &&
                             elapsed < options->duration_ns.value;) {
        pause(); /* until the next tick */
        healthy = check_jobs(campaign, jobs, failure);
        elapsed = clock_ns(CLOCK_MONOTONIC) - started;
        if (elapsed - shown >= period || had_no_limit != has_no_limit(campaign)) {
            had_no_limit = has_no_limit(campaign);
            show_progress(campaign, elapsed, on_terminal);
            shown = elapsed - elapsed % period;
        }
    }
    shared->stop = true;
    campaign->summary = (Summary){.settings = campaign->settings,
                                  .store = &campaign->store,
                                  .runs = shared->runs,
                                  .cost = shared->cost,
                                  .duration_ns = elapsed};
    for (unsigned job = 0; job < options->jobs; job++)
        afl_stop(jobs[job]);
    if (on_terminal)
        console_write("\r\033[K", strlen("\r\033[K"));
    return healthy;
}

static void refine(Campaign *campaign)
{
    const SharedResults *shared = campaign->store.shared;
    const size_t max_length = campaign->settings->fuzz.max_length;
    for (unsigned i = 0; i < shared->record_count; i++) {
        const FuzzRecord *record = &shared->records[i];
        if (strcmp(record->best.name, HANG_NAME) != 0)
            shrink_input(&campaign->target, record);
        campaign->summary.grows[i] = record->best.is_stack && record->length > max_length / 2 &&
                                     grows_past(&campaign->target, record, max_length);
    }
}

int command_fuzz(Settings *settings)
{
    static Campaign campaign; /* the process ends with it */
    Failure failure;
    campaign.settings = settings;
    termination_prepare();
    if (!settle_options(settings, &failure))
        return console_failure(&failure);
    corpus_replay_reserve_tools(settings);
    if (settings->fuzz.worker.given) {
        throwaway_configure(settings);
        return serve_afl(settings);
    }
    if (!prepare(&campaign, &failure))
        return console_failure(&failure);
    const bool healthy = search(&campaign, &failure);
    refine(&campaign);
    target_stop(&campaign.target);
    corpus_replay_run(&campaign.summary, &campaign.folder,
                      (Bytes){campaign.seeds[0], arrlenu(campaign.seeds[0])});
    const int status = deliver_summary(&campaign.summary);
    return healthy ? status : console_failure(&failure);
}
