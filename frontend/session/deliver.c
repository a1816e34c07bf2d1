/* Writes a report in each format that was asked for, and settles the exit status. */
#include "frontend/session/deliver.h"

#include "core/base/privilege.h"
#include "core/explain/report/json.h"
#include "core/tools/heap_profile/heap_profile.h"
#include "core/tools/profile/profile.h"
#include "core/tools/stack_timeline/stack_timeline.h"
#include "core/tools/tests/tests.h"
#include "frontend/output/folded.h"
#include "frontend/output/html.h"
#include "frontend/output/junit.h"
#include "frontend/output/streamed_file.h"
#include "frontend/output/text.h"
#include "frontend/process/console.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void write_json(FILE *stream, const void *report)
{
    json_t *object = report_to_json(report);
    (void)json_dumpf(object, stream, JSON_INDENT(2));
    (void)fputc('\n', stream);
    json_decref(object);
}

static void write_junit(FILE *stream, const void *report)
{
    junit_report(stream, report);
}

static void write_html(FILE *stream, const void *report)
{
    html_report(stream, report);
}

static void write_folded(FILE *stream, const void *report)
{
    folded_write(stream, ((const Report *)report)->profile);
}

static OutputWriter *const report_writers[OUTPUT_COUNT] = {
    [OUTPUT_REPORT] = write_json,
    [OUTPUT_JUNIT] = write_junit,
    [OUTPUT_HTML] = write_html,
    [OUTPUT_FOLDED] = write_folded,
};

void prepare_for_report(Settings *settings)
{
    if (settings->outputs[OUTPUT_JUNIT].pattern)
        machine_options_add_tool(&settings->run.machine, &tests_tool, NULL);
    if (settings->run.horizon_options.frame_budget_ns)
        machine_options_add_tool(&settings->run.machine, &profile_tool, NULL);
    if (!settings->outputs[OUTPUT_HTML].pattern)
        return;
    machine_options_add_tool(&settings->run.machine, &stack_timeline_tool, NULL);
    machine_options_add_tool(&settings->run.machine, &heap_profile_tool, NULL);
    machine_options_add_tool(&settings->run.machine, &profile_tool, NULL);
}

int status_after_failure(int status, const Failure *failure)
{
    int own = console_failure(failure);
    return status ? status : own;
}

void print_report(const Report *report)
{
    /* A report shows memory, which is why Linux writes no core file of such a program either. */
    static const char refusal[] = "faultline: the program failed, but one that runs with raised "
                                  "rights gets no report\n";
    if (has_raised_rights()) {
        if (report->outcome.kind != OUTCOME_EXIT && report->outcome.kind != OUTCOME_RUNNING &&
            findings_list(report->findings))
            console_write(refusal, sizeof refusal - 1);
        return;
    }
    char *text = text_report(report, console_has_colour());
    console_write(text, strlen(text));
    free(text);
}

/* A report is worth more than the end of a trace or a recording that has filled the disk. */
static bool write_report_file(const OutputFile *output, OutputWriter *writer, const Report *report,
                              Failure *failure)
{
    while (!output_replace(output, writer, report, failure)) {
        if (output->is_open || !output_disk_is_full(errno) || !streamed_files_free_disk_space())
            return false;
    }
    return true;
}

int deliver_report_files(const Settings *settings, const Report *report)
{
    Report final = *report;
    Failure failure;
    if (!console_output_arrived(&failure))
        final.status = status_after_failure(final.status, &failure);
    /* The JSON report comes last, so that its status tells of any file that failed. */
    for (size_t i = OUTPUT_COUNT; i-- > 0;) {
        const OutputFile *output = &settings->outputs[i];
        if (report_writers[i] && output->pattern &&
            !write_report_file(output, report_writers[i], &final, &failure))
            final.status = status_after_failure(final.status, &failure);
    }
    return final.status;
}

int deliver_report(const Settings *settings, const Report *report)
{
    print_report(report);
    return deliver_report_files(settings, report);
}
