/* Words the result of a search, and makes the run that a failure's report comes from. */
#include "frontend/explore/summary.h"

#include "core/base/containers.h"
#include "core/explain/report/json.h"
#include "frontend/explore/interleaving.h"
#include "frontend/explore/reduce.h"
#include "frontend/process/console.h"
#include "frontend/process/termination.h"
#include "frontend/session/cause.h"
#include "frontend/session/deliver.h"
#include "frontend/session/devices_3ds.h"
#include "frontend/session/repeat_command.h"
#include "frontend/session/ticks.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Page {
    TextOutput out;
    char *text;
    size_t size;
} Page;

static void page_open(Page *page)
{
    *page = (Page){.out.colour = console_has_colour()};
    page->out.stream = alloc_stream(&page->text, &page->size);
}

static void page_line(Page *page, Style style, const char *line)
{
    text_print(&page->out, style, "%s", line);
    text_end_line(&page->out);
}

static void page_show(Page *page)
{
    alloc_stream_end(page->out.stream);
    console_write(page->text, page->size);
    free(page->text);
}

static json_t *search_to_json(const SearchSummary *search)
{
    return json_pack("{s:I, s:f}", "runs", (json_int_t)search->runs, "seconds",
                     (double)search->duration_ns / SECOND_NS);
}

int report_no_failure(const Settings *settings, const Trials *trials, const SearchSummary *search)
{
    const double seconds = (double)search->duration_ns / SECOND_NS;
    const char *refusal = sandbox_refusal(trials->run->host);
    Page page;
    page_open(&page);
    page_line(&page, STYLE_PLAIN,
              trials->has_threads
                  ? phrase("No failure in %s %s (%.1f s, %s a second).", grouped(search->runs).text,
                           search->runs == 1 ? "schedule" : "schedules", seconds,
                           grouped((uint64_t)((double)search->runs / seconds)).text)
                        .text
                  : "The program started no second thread, so it has one schedule, which passed.");
    if (refusal)
        page_line(&page, STYLE_WARNING,
                  phrase("It was refused %s, which a plain run allows.", refusal).text);
    page_show(&page);

    Report report = {.program = settings->run.program,
                     .target = &trials->run->machine->target,
                     .findings = findings_create(),
                     .extra = json_pack("{s:o}", "explore", search_to_json(search))};
    const int status = deliver_report_files(settings, &report);
    findings_destroy(report.findings);
    report_free(&report);
    return status;
}

/* The option that makes a hang end. It is added to the settings, and returned for the command. */
static char *limit_hang(RunOptions *options, const Trials *trials, Verdict verdict)
{
    if (verdict.kind == VERDICT_RUNS_ON) {
        options->max_instructions = (Optional){true, trials->instruction_limit};
        return alloc_printf("--max-instructions=%" PRIu64, trials->instruction_limit);
    }
    if (verdict.kind != VERDICT_IDLE || options->timeout_ns.given)
        return NULL;
    options->timeout_ns = (Optional){true, IDLE_SECONDS * SECOND_NS};
    return alloc_printf("--timeout=%d", IDLE_SECONDS);
}

/* To be freed. NULL unless stdin is a file that has a name. */
static char *stdin_path(void)
{
    struct stat status;
    const bool is_file = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    return is_file ? realpath("/proc/self/fd/0", NULL) : NULL;
}

static char *command_for(const Settings *settings, const FailedSchedule *failed, const Run *run,
                         const char *limit, const char *input)
{
    char *text = schedule_text(failed->schedule), *option = alloc_printf("--schedule=%s", text);
    const char *words[] = {option, limit};
    const RepeatedRun repeat = {.command = "run",
                                .is_throwaway =
                                    failed->needs_throwaway || sandbox_refusal(run->host),
                                .options = words,
                                .option_count = limit ? 2 : 1,
                                .input = input};
    char *command = repeat_command(settings, &repeat);
    free(option);
    free(text);
    return command;
}

static Phrase phrase_headline(const FailedSchedule *failed, const Report *report)
{
    const size_t preemptions = count_preemptions(failed->schedule);
    const Phrase how = failed->verdict.kind != VERDICT_FAILED ? phrase("did not end")
                       : report->outcome.kind == OUTCOME_EXIT && report->outcome.code
                           ? phrase("exited with status %d", report->status)
                           : phrase("failed");
    if (!arrlenu(failed->schedule))
        return phrase("The program %s with its threads simply taking turns:", how.text);
    return phrase("Schedule %s %s. Reduced, it needs %s %s:", grouped(failed->search.runs).text,
                  how.text, preemptions ? grouped(preemptions).text : "no",
                  preemptions > 1 ? "preemptions" : "preemption");
}

static void print_ending(const FailedSchedule *failed, const Report *report,
                         const Interleaving *interleaving, const char *command, bool needs_input)
{
    Page page;
    page_open(&page);
    if (arrlenu(findings_list(report->findings)))
        text_end_line(&page.out);
    if (interleaving) {
        page_line(&page, STYLE_STRONG, phrase_headline(failed, report).text);
        text_end_line(&page.out);
        interleaving_print(interleaving, &page.out);
    } else {
        page_line(
            &page, STYLE_STRONG,
            phrase("The program ends with status %d, and starts no second thread.", report->status)
                .text);
    }
    text_end_line(&page.out);
    page_line(&page, STYLE_ADVICE,
              needs_input ? "To repeat it, give this the same stdin. `debug` can stand for `run`."
                          : "This repeats it. Write `debug` for `run` to step through it.");
    text_print(&page.out, STYLE_PLAIN, "  %s", command);
    text_end_line(&page.out);
    page_show(&page);
}

static void stop_run(void *scheduler, int signal_number)
{
    scheduler_terminate(scheduler, signal_number);
}

int report_failure(Settings *settings, Trials *trials, const FailedSchedule *failed)
{
    RunOptions *options = &settings->run;
    Failure failure;
    char *limit = limit_hang(options, trials, failed->verdict);
    ticks_stop();
    run_destroy(trials->run);
    trials->sharing.learns = false;
    options->sandbox.show_output = true;
    machine_options_add_tool(&options->machine, &sharing_tool, &trials->sharing);
    prepare_for_report(settings);
    devices_3ds_connect(settings);
    options->horizon_options.frontend.save_picture = NULL;
    Run *run = trials->run = run_start(options, &failure);
    if (!run)
        return console_failure(&failure);
    termination_catch(stop_run, run->scheduler);
    scheduler_follow(run->scheduler, failed->schedule);
    static Interleaving *interleaving; /* the process ends with it */
    interleaving = interleaving_create(run, &trials->sharing);
    static Debugger *history;
    history = debugger_in_background(run->machine, run_live_system(run));
    debugger_run_on(history);
    cause_find(history);

    Report report = report_of_run(run->machine);
    if (!report.status) {
        fail(&failure, STATUS_OWN_FAILURE,
             "schedule %" PRIu64
             " failed, but passed when it was repeated; %s depends on something "
             "besides its schedule, such as the time that the host takes",
             failed->search.runs, options->program);
        report_free(&report);
        return console_failure(&failure);
    }
    const bool reads_input = options->sandbox.input_size && sandbox_input_was_read(run->host);
    char *input = reads_input ? stdin_path() : NULL, *text = schedule_text(failed->schedule);
    char *command = command_for(settings, failed, run, limit, input);
    print_report(&report);
    print_ending(failed, &report, trials->has_threads ? interleaving : NULL, command,
                 reads_input && !input);

    json_t *details = search_to_json(&failed->search);
    json_object_update_new(details, json_pack("{s:i, s:s, s:I, s:o, s:o}", "status", report.status,
                                              "schedule", text, "preemptions",
                                              (json_int_t)count_preemptions(failed->schedule),
                                              "command", json_printable(command), "interleaving",
                                              interleaving_to_json(interleaving)));
    report.extra = json_pack("{s:o}", "explore", details);
    report.status = STATUS_ERROR_FINDING;
    report_add_stacks(&report, run->machine);
    const int status = deliver_report_files(settings, &report);
    report_free(&report);
    free(command);
    free(text);
    free(input);
    free(limit);
    return status;
}
