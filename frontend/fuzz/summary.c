/* Runs each saved input again, and writes the report of a campaign. */
#include "frontend/fuzz/summary.h"

#include "core/base/containers.h"
#include "core/explain/report/json.h"
#include "core/explain/report/stack_needs.h"
#include "frontend/fuzz/folder.h"
#include "frontend/fuzz/target.h"
#include "frontend/output/text.h"
#include "frontend/process/console.h"
#include "frontend/session/deliver.h"
#include "frontend/session/repeat_command.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* One report, put together from the runs of many inputs. */
typedef struct Draft {
    const Summary *summary;
    Report report;
    Target target;
    json_t *inputs;
    FILE *commands;
    TextOutput epilogue;
    const char *refusal;
} Draft;

/* `command` is "run" or "stack", and `name` a file in the output folder. To be freed. */
static char *reproducing_command(const Settings *settings, const char *command, const char *name)
{
    char *path = alloc_printf("%s/%s", settings->fuzz.output, name);
    char *text =
        repeat_command(settings, &(RepeatedRun){command, .is_throwaway = true, .input = path});
    free(path);
    return text;
}

static void take_finding(Draft *draft, const Finding *original, const char *name)
{
    const Settings *settings = draft->summary->settings;
    json_t *object = finding_to_json(original);
    Finding *finding = finding_from_json(object);
    json_decref(object);
    char *command = reproducing_command(
        settings, finding->kind == FINDING_STACK_BUDGET ? "stack" : "run", name);
    finding_note(finding, "to see it again: %s", command);
    free(command);
    /* Crashes in one library function, called from different places, have one PC. */
    findings_forget_places(draft->report.findings);
    findings_record(draft->report.findings, NULL, finding);
}

static bool is_for(const FuzzRecord *record, const StackSpec *spec)
{
    return strcmp(result_of_stack(spec).name, record->best.name) == 0;
}

/* A stack's own record speaks for it. One that has none is as every input leaves it. */
static bool speaks_for(const Draft *draft, const FuzzRecord *record, const StackSpec *spec)
{
    const ResultStore *store = draft->summary->store;
    return is_for(record, spec) || (record == result_store_deepest(store) &&
                                    !result_store_find(store, result_of_stack(spec).name));
}

static bool speaks_of(const Draft *draft, const FuzzRecord *record, const Report *run,
                      const Finding *finding)
{
    FuzzResult crash;
    if (result_of_finding(finding, &crash) || !record->best.is_stack)
        return result_of_finding(finding, &crash) && strcmp(crash.name, record->best.name) == 0;
    if (finding->kind != FINDING_STACK_OVERFLOW && finding->kind != FINDING_STACK_BUDGET)
        return finding->severity != SEVERITY_ERROR &&
               record == result_store_deepest(draft->summary->store);
    for (size_t i = 0; i < arrlenu(run->stacks); i++) {
        const StackReport *stack = &run->stacks[i];
        if (stack->spec.thread == finding->thread && speaks_for(draft, record, &stack->spec) &&
            (finding->kind == FINDING_STACK_BUDGET
                 ? stack->peak > draft->summary->settings->run.machine.stack_budget
                 : stack->spec.size && stack->reach > stack->spec.size))
            return true;
    }
    return !finding->thread && record == result_store_deepest(draft->summary->store);
}

static void take_stacks(Draft *draft, const FuzzRecord *record, Report *run)
{
    Report *report = &draft->report;
    for (size_t i = 0; i < arrlenu(run->stacks); i++) {
        if (!speaks_for(draft, record, &run->stacks[i].spec))
            continue;
        arrput(report->stacks, run->stacks[i]);
        run->stacks[i].deepest = (Backtrace){0};
    }
    for (size_t i = 0; i < arrlenu(run->needs->list); i++) {
        StackNeed *need = &run->needs->list[i];
        if (!speaks_for(draft, record, &need->stack.spec))
            continue;
        if (need->stack.spec.kind == STACK_MAIN)
            report->needs->minimum_stack = run->needs->minimum_stack;
        arrput(report->needs->list, *need);
        need->stack.deepest = (Backtrace){0};
    }
}

static void say(Draft *draft, Style style, const char *sentence)
{
    text_sentence(&draft->epilogue, style, sentence);
    text_end_line(&draft->epilogue);
}

static void list_input(Draft *draft, const FuzzRecord *record, const char *name)
{
    const Summary *summary = draft->summary;
    const Settings *settings = summary->settings;
    const bool grows = summary->grows[record - summary->store->shared->records];
    char *command = reproducing_command(settings, record->best.is_stack ? "stack" : "run", name);
    char *path = alloc_printf("%s/%s", settings->fuzz.output, name);
    json_t *input = json_pack("{s:o, s:I, s:o}", "file", json_printable(path), "length",
                              (json_int_t)record->length, "command", json_printable(command));
    (void)fprintf(draft->commands, "%s\n", command);
    text_print(&draft->epilogue, STYLE_STRONG, "  %s", path);
    if (record->best.is_stack) {
        json_object_set_new(input, "peak_after_read", json_integer((json_int_t)record->best.peak));
        json_object_set_new(input, "grows_with_length", json_boolean(grows));
        say(draft, STYLE_PLAIN,
            phrase(" (%s) takes %s%s of stack once it is read", phrase_bytes(record->length).text,
                   record->best.overflowed_enlarged ? "over " : "",
                   phrase_bytes(record->best.peak).text)
                .text);
    } else {
        say(draft, STYLE_PLAIN, phrase(" (%s)", phrase_bytes(record->length).text).text);
    }
    if (grows)
        say(draft, STYLE_WARNING,
            phrase("    depth keeps growing with length: an input longer than --max-length (%s) "
                   "goes deeper",
                   phrase_bytes(settings->fuzz.max_length).text)
                .text);
    text_print(&draft->epilogue, STYLE_FAINT, "    %s", command);
    text_end_line(&draft->epilogue);
    json_array_append_new(draft->inputs, input);
    free(path);
    free(command);
}

static void replay(Draft *draft, const FuzzRecord *record)
{
    const Summary *summary = draft->summary;
    const bool is_deepest = record == result_store_deepest(summary->store);
    const char *name = is_deepest ? DEEPEST_NAME : record->best.name;
    uint8_t *input = result_store_load(summary->store, record);
    FuzzTarget target;
    target_replay(&target, summary->settings, input, arrlenu(input));
    Machine *machine = target.run->machine;
    Report run = report_of_run(machine);
    if (record->best.is_stack) {
        report_add_stacks(&run, machine);
        report_add_needs(&run, machine, 0);
    }
    Finding *const *findings = findings_list(run.findings);
    bool reproduced = record->best.is_stack;
    for (size_t i = 0; i < arrlenu(findings); i++) {
        if (!speaks_of(draft, record, &run, findings[i]))
            continue;
        take_finding(draft, findings[i], name);
        reproduced = true;
    }
    if (record->best.is_stack)
        take_stacks(draft, record, &run);
    if (is_deepest) {
        draft->target = machine->target;
        draft->report.target = &draft->target;
        draft->report.instructions = run.instructions;
        draft->refusal = sandbox_refusal(target.run->host);
    }
    if (is_deepest || !record->best.is_stack || record->best.peak > record->least)
        list_input(draft, record, name);
    if (!reproduced)
        say(draft, STYLE_WARNING, "    it crashed during the search, but not in a fresh run");
    report_free(&run);
    target_stop(&target);
    arrfree(input);
}

static void write_epilogue(Draft *draft)
{
    const Summary *summary = draft->summary;
    const SharedResults *shared = summary->store->shared;
    text_end_line(&draft->epilogue);
    say(draft, STYLE_STRONG,
        phrase("this is the deepest found in %s runs and %.1f seconds, not a proven maximum",
               grouped(summary->runs).text, (double)summary->duration_ns / 1e9)
            .text);
    for (unsigned i = 0; i < shared->record_count; i++) {
        if (strcmp(shared->records[i].best.name, HANG_NAME) == 0)
            list_input(draft, &shared->records[i], HANG_NAME);
        else
            replay(draft, &shared->records[i]);
    }
    if (shared->cut_short)
        say(draft, STYLE_WARNING,
            phrase("%s runs were cut short; --timeout or --max-instructions sets their limit",
                   grouped(shared->cut_short).text)
                .text);
    if (shared->is_full)
        say(draft, STYLE_WARNING, "there were more kinds of stack or crash than are kept");
    if (draft->refusal)
        say(draft, STYLE_WARNING,
            phrase("fuzzing does not allow %s, so a plain run may take other paths", draft->refusal)
                .text);
}

/* A page's charts are of the deepest input, and borrow from a run that is still there. */
static int write_files(const Summary *summary, Report *report)
{
    Settings settings = *summary->settings;
    const FuzzRecord *deepest = result_store_deepest(summary->store);
    prepare_for_report(&settings);
    if (!settings.outputs[OUTPUT_HTML].pattern || !deepest)
        return deliver_report_files(&settings, report);
    uint8_t *input = result_store_load(summary->store, deepest);
    FuzzTarget target;
    target_replay(&target, &settings, input, arrlenu(input));
    Report run = report_of_run(target.run->machine);
    report->timeline = run.timeline;
    report->profile = run.profile;
    const int status = deliver_report_files(&settings, report);
    report_free(&run);
    target_stop(&target);
    arrfree(input);
    return status;
}

int deliver_summary(const Summary *summary)
{
    const Settings *settings = summary->settings;
    char *commands = NULL, *epilogue = NULL, *here = getcwd(NULL, 0);
    size_t commands_size = 0, epilogue_size = 0;
    Draft draft = {
        .summary = summary,
        .report = {.program = settings->run.program,
                   .outcome.kind = OUTCOME_EXIT,
                   .findings = findings_create(),
                   .needs = NEW(StackNeeds)},
        .inputs = json_array(),
        .commands = alloc_stream(&commands, &commands_size),
        .epilogue = {alloc_stream(&epilogue, &epilogue_size), .colour = console_has_colour()},
    };
    char *folder = shell_word(here ? here : ".");
    (void)fprintf(draft.commands, "cd %s\n", folder);
    write_epilogue(&draft);
    alloc_stream_end(draft.commands);
    alloc_stream_end(draft.epilogue.stream);
    folder_write(settings->fuzz.output, "commands", commands, commands_size);

    Report *report = &draft.report;
    report->needs->function = settings->run.machine.function;
    report->stack_budget = settings->run.machine.stack_budget;
    report->status = report_status(report->outcome, report->findings);
    report->extra =
        json_pack("{s:{s:I, s:f, s:I, s:I, s:o}}", "fuzz", "runs", (json_int_t)summary->runs,
                  "seconds", (double)summary->duration_ns / 1e9, "cut_short",
                  (json_int_t)summary->store->shared->cut_short, "max_length",
                  (json_int_t)settings->fuzz.max_length, "inputs", draft.inputs);
    print_report(report);
    console_write(epilogue, epilogue_size);
    const int status = write_files(summary, report);
    findings_destroy(report->findings);
    report_free(report);
    free(folder);
    free(here);
    free(commands);
    free(epilogue);
    return status;
}
