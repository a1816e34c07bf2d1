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

enum {
    FEWEST_RUNS = 1000 /* that tell anything */
};

/* One report, put together from the runs of many inputs. */
typedef struct SummaryWriter {
    const Summary *summary;
    Report report;
    Target target;
    json_t *inputs;
    FILE *commands;
    TextOutput epilogue;
    const char *refusal;
} SummaryWriter;

/* `command` is "run" or "stack", and `name` a file in the output folder. To be freed. */
static char *reproducing_command(const Settings *settings, const char *command, const char *name)
{
    char *path = alloc_printf("%s/%s", settings->fuzz.output, name);
    char *text =
        repeat_command(settings, &(RepeatedRun){command, .is_throwaway = true, .input = path});
    free(path);
    return text;
}

static void take_finding(SummaryWriter *writer, const Finding *original, const char *name)
{
    const Settings *settings = writer->summary->settings;
    json_t *object = finding_to_json(original);
    Finding *finding = finding_from_json(object);
    json_decref(object);
    char *command = reproducing_command(
        settings, finding->kind == FINDING_STACK_BUDGET ? "stack" : "run", name);
    finding_note(finding, "to see it again: %s", command);
    free(command);
    /* Crashes in one library function, called from different places, have one PC. */
    findings_forget_places(writer->report.findings);
    findings_record(writer->report.findings, NULL, finding);
}

static bool is_for(const FuzzRecord *record, const StackSpec *spec)
{
    return strcmp(result_of_stack(spec).name, record->best.name) == 0;
}

/* A stack's own record speaks for it. One that has none is as every input leaves it. */
static bool speaks_for(const SummaryWriter *writer, const FuzzRecord *record, const StackSpec *spec)
{
    const ResultStore *store = writer->summary->store;
    return is_for(record, spec) || (record == result_store_deepest(store) &&
                                    !result_store_find(store, result_of_stack(spec).name));
}

static bool speaks_of(const SummaryWriter *writer, const FuzzRecord *record, const Report *run,
                      const Finding *finding)
{
    FuzzResult crash;
    if (result_of_finding(finding, &crash) || !record->best.is_stack)
        return result_of_finding(finding, &crash) && strcmp(crash.name, record->best.name) == 0;
    if (finding->kind != FINDING_STACK_OVERFLOW && finding->kind != FINDING_STACK_BUDGET)
        return finding->severity != SEVERITY_ERROR &&
               record == result_store_deepest(writer->summary->store);
    for (size_t i = 0; i < arrlenu(run->stacks); i++) {
        const StackReport *stack = &run->stacks[i];
        if (stack->spec.thread == finding->thread && speaks_for(writer, record, &stack->spec) &&
            (finding->kind == FINDING_STACK_BUDGET
                 ? stack->peak > writer->summary->settings->run.machine.stack_budget
                 : stack->spec.size && stack->high_water > stack->spec.size))
            return true;
    }
    return !finding->thread && record == result_store_deepest(writer->summary->store);
}

static const RecursionResult *unlimited_recursion(const Summary *summary, const FuzzRecord *record)
{
    const RecursionResult *worst = result_store_worst_recursion(summary->store, record);
    return recursion_has_no_limit(worst) ? worst : NULL;
}

static bool has_no_limit(const Summary *summary, const FuzzRecord *record)
{
    return record->best.overflowed_enlarged || unlimited_recursion(summary, record);
}

/* An input that is longer than --max-length and went deeper than the record, if one is known. */
static const RecursionResult *longer_recursion(const Summary *summary, const FuzzRecord *record)
{
    const RecursionResult *worst = result_store_worst_recursion(summary->store, record);
    return worst && worst->stack.peak > record->best.peak ? worst : NULL;
}

static bool grows_with_length(const Summary *summary, const FuzzRecord *record)
{
    return summary->grows[record - summary->store->shared->records] ||
           longer_recursion(summary, record);
}

static bool is_still_gaining(const Summary *summary, const FuzzRecord *record)
{
    return max_u64(record->gained_at, summary->store->shared->new_code_at) > summary->cost / 2;
}

/* Why the record's figure is no safe size for its stack. It may be empty. */
static Phrase caution_about(const Summary *summary, const FuzzRecord *record)
{
    const RecursionResult *worst = result_store_worst_recursion(summary->store, record);
    if (has_no_limit(summary, record))
        return phrase("no size is safe: the search met no limit on depth");
    if (grows_with_length(summary, record))
        return phrase("this is too little for inputs longer than --max-length");
    if (is_still_gaining(summary, record))
        return phrase(
            "do not rely on this yet: the search was still gaining in its second half, so "
            "resume it");
    if (summary->runs < FEWEST_RUNS)
        return phrase("do not rely on this yet: the search has hardly begun");
    if (worst && worst->limit == LIMIT_TIME)
        return phrase("do not rely on this: deeper inputs were cut short before they met a limit");
    return (Phrase){0};
}

static void take_stacks(SummaryWriter *writer, const FuzzRecord *record, Report *run)
{
    Report *report = &writer->report;
    for (size_t i = 0; i < arrlenu(run->stacks); i++) {
        if (!speaks_for(writer, record, &run->stacks[i].spec))
            continue;
        arrput(report->stacks, run->stacks[i]);
        run->stacks[i].deepest = (Backtrace){0};
    }
    for (size_t i = 0; i < arrlenu(run->needs->list); i++) {
        StackNeed *need = &run->needs->list[i];
        if (!speaks_for(writer, record, &need->stack.spec))
            continue;
        if (need->stack.spec.kind == STACK_MAIN)
            report->needs->minimum_stack = run->needs->minimum_stack;
        if (is_for(record, &need->stack.spec))
            need->caution = caution_about(writer->summary, record);
        arrput(report->needs->list, *need);
        need->stack.deepest = (Backtrace){0};
    }
}

static void say(SummaryWriter *writer, Style style, const char *sentence)
{
    text_sentence(&writer->epilogue, style, sentence);
    text_end_line(&writer->epilogue);
}

static Phrase phrase_recursion(const RecursionResult *result)
{
    const Phrase calls = result->function ? phrase(", in %s nested calls of %s",
                                                   grouped(result->levels).text, result->name)
                                          : (Phrase){0};
    return phrase("an input of %s took %s%s", phrase_bytes(result->length).text,
                  phrase_bytes(result->stack.peak).text, calls.text);
}

static void describe_growth(SummaryWriter *writer, const FuzzRecord *record)
{
    const Summary *summary = writer->summary;
    const RecursionResult *unlimited = unlimited_recursion(summary, record);
    const RecursionResult *longer = longer_recursion(summary, record);
    if (grows_with_length(summary, record))
        say(writer, STYLE_WARNING,
            phrase("    depth keeps growing with length: an input longer than --max-length (%s) "
                   "goes deeper",
                   phrase_bytes(summary->settings->fuzz.max_length).text)
                .text);
    if (unlimited)
        say(writer, STYLE_WARNING,
            phrase("    depth has no limit, as far as it was tried: %s",
                   phrase_recursion(unlimited).text)
                .text);
    else if (longer)
        say(writer, STYLE_WARNING, phrase("    %s", phrase_recursion(longer).text).text);
}

static void list_input(SummaryWriter *writer, const FuzzRecord *record, const char *name)
{
    const Summary *summary = writer->summary;
    const Settings *settings = summary->settings;
    char *command = reproducing_command(settings, record->best.is_stack ? "stack" : "run", name);
    char *path = alloc_printf("%s/%s", settings->fuzz.output, name);
    json_t *input = json_pack("{s:o, s:I, s:o}", "file", json_printable(path), "length",
                              (json_int_t)record->length, "command", json_printable(command));
    (void)fprintf(writer->commands, "%s\n", command);
    text_print(&writer->epilogue, STYLE_STRONG, "  %s", path);
    if (record->best.is_stack) {
        json_object_set_new(input, "peak_after_read", json_integer((json_int_t)record->best.peak));
        json_object_set_new(input, "grows_with_length",
                            json_boolean(grows_with_length(summary, record)));
        json_object_set_new(input, "unlimited", json_boolean(has_no_limit(summary, record)));
        json_object_set_new(input, "still_gaining",
                            json_boolean(is_still_gaining(summary, record)));
        say(writer, STYLE_PLAIN,
            phrase(" (%s) takes %s%s of stack once it is read", phrase_bytes(record->length).text,
                   record->best.overflowed_enlarged ? "over "
                   : record->best.cut_short         ? "at least "
                                                    : "",
                   phrase_bytes(record->best.peak).text)
                .text);
        describe_growth(writer, record);
    } else {
        say(writer, STYLE_PLAIN, phrase(" (%s)", phrase_bytes(record->length).text).text);
    }
    text_print(&writer->epilogue, STYLE_FAINT, "    %s", command);
    text_end_line(&writer->epilogue);
    json_array_append_new(writer->inputs, input);
    free(path);
    free(command);
}

static void replay(SummaryWriter *writer, const FuzzRecord *record)
{
    const Summary *summary = writer->summary;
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
        if (!speaks_of(writer, record, &run, findings[i]))
            continue;
        take_finding(writer, findings[i], name);
        reproduced = true;
    }
    if (record->best.is_stack)
        take_stacks(writer, record, &run);
    if (is_deepest) {
        writer->target = machine->target;
        writer->report.target = &writer->target;
        writer->report.instructions = run.instructions;
        writer->refusal = sandbox_refusal(target.run->host);
    }
    if (is_deepest || !record->best.is_stack || record->best.peak > record->least)
        list_input(writer, record, name);
    if (!reproduced)
        say(writer, STYLE_WARNING, "    it crashed during the search, but not in a fresh run");
    report_free(&run);
    target_stop(&target);
    arrfree(input);
}

static void write_epilogue(SummaryWriter *writer)
{
    const Summary *summary = writer->summary;
    const SharedResults *shared = summary->store->shared;
    text_end_line(&writer->epilogue);
    say(writer, STYLE_STRONG,
        phrase("this is the deepest found in %s runs and %.1f seconds, not a proven maximum",
               grouped(summary->runs).text, (double)summary->duration_ns / 1e9)
            .text);
    for (unsigned i = 0; i < shared->record_count; i++) {
        if (strcmp(shared->records[i].best.name, HANG_NAME) == 0)
            list_input(writer, &shared->records[i], HANG_NAME);
        else
            replay(writer, &shared->records[i]);
    }
    if (shared->cut_short)
        say(writer, STYLE_WARNING,
            phrase("%s runs were cut short; --timeout or --max-instructions sets their limit",
                   grouped(shared->cut_short).text)
                .text);
    if (summary->replay.warning.text[0])
        say(writer, STYLE_WARNING, summary->replay.warning.text);
    if (shared->is_full)
        say(writer, STYLE_WARNING, "there were more kinds of stack or crash than are kept");
    if (writer->refusal)
        say(writer, STYLE_WARNING,
            phrase("fuzzing does not allow %s, so a plain run may take other paths",
                   writer->refusal)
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
    SummaryWriter writer = {
        .summary = summary,
        .report = {.program = settings->run.program,
                   .outcome.kind = OUTCOME_EXIT,
                   .findings = findings_create(),
                   .needs = NEW(StackNeeds),
                   .bounds = summary->replay.bounds},
        .inputs = json_array(),
        .commands = alloc_stream(&commands, &commands_size),
        .epilogue = {alloc_stream(&epilogue, &epilogue_size), .colour = console_has_colour()},
    };
    char *folder = shell_word(here ? here : ".");
    (void)fprintf(writer.commands, "cd %s\n", folder);
    write_epilogue(&writer);
    alloc_stream_end(writer.commands);
    alloc_stream_end(writer.epilogue.stream);
    folder_write(settings->fuzz.output, "commands", commands, commands_size);

    Report *report = &writer.report;
    report->needs->function = settings->run.machine.function;
    report->stack_budget = settings->run.machine.stack_budget;
    report->status = report_status(report->outcome, report->findings);
    if (summary->replay.failure.status)
        report->status = status_after_failure(report->status, &summary->replay.failure);
    report->extra =
        json_pack("{s:{s:I, s:f, s:I, s:I, s:o}}", "fuzz", "runs", (json_int_t)summary->runs,
                  "seconds", (double)summary->duration_ns / 1e9, "cut_short",
                  (json_int_t)summary->store->shared->cut_short, "max_length",
                  (json_int_t)settings->fuzz.max_length, "inputs", writer.inputs);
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
