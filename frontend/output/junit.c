/* Writes a report as JUnit XML. */
#include "frontend/output/junit.h"

#include "core/base/containers.h"
#include "core/explain/report/test_case.h"
#include "frontend/output/markup.h"
#include "frontend/output/text.h"

#include <jansson.h>
#include <string.h>

static void put_attribute(FILE *stream, const char *name, const char *value)
{
    (void)fprintf(stream, " %s=\"", name);
    markup_text(stream, value);
    (void)fputc('"', stream);
}

/* Ends an opening tag, and fills the element with the text report. */
static void put_text_report(FILE *stream, const Report *report, const char *element)
{
    char *text = text_report(report, false);
    (void)fputc('>', stream);
    markup_escape(stream, text);
    (void)fprintf(stream, "</%s>\n", element);
    free(text);
}

/* The first error but those that only repeat what the tests say themselves, or NULL. */
static const Finding *first_error(const Report *report)
{
    Finding *const *list = findings_list(report->findings);
    for (size_t i = 0; i < arrlenu(list); i++) {
        if (list[i]->severity == SEVERITY_ERROR &&
            !(report->tests && list[i]->kind == FINDING_FAILED_TEST))
            return list[i];
    }
    return NULL;
}

static void put_failure(FILE *stream, const Report *report)
{
    const Finding *cause = first_error(report);
    (void)fputs("      <failure", stream);
    put_attribute(stream, "type", cause ? finding_kinds[cause->kind].name : "status");
    put_attribute(stream, "message",
                  cause ? cause->message : phrase("ended with status %d", report->status).text);
    put_text_report(stream, report, "failure");
}

static void put_warnings(FILE *stream, const Report *report)
{
    if (report->status == 0 && (arrlenu(findings_list(report->findings)) || report->needs)) {
        (void)fputs("      <system-err", stream);
        put_text_report(stream, report, "system-err");
    }
}

static void open_case(FILE *stream, const char *name, const char *class)
{
    (void)fputs("    <testcase", stream);
    put_attribute(stream, "name", name);
    put_attribute(stream, "classname", class);
    (void)fputs(">\n", stream);
}

static void put_program_case(FILE *stream, const Report *report)
{
    open_case(stream, basename(report->program), "faultline");
    if (report->status != 0)
        put_failure(stream, report);
    else if (json_object_get(report->extra, "replaced_by_host_program"))
        (void)fputs(
            "      <skipped message=\"it became a host program, whose status is not known\"/>\n",
            stream);
    put_warnings(stream, report);
    (void)fputs("    </testcase>\n", stream);
}

static void put_test_output(FILE *stream, const TestCase *test)
{
    char *text = alloc_printf("%.*s", (int)arrlenu(test->output), test->output ? test->output : "");
    for (char *rest = text; rest && *rest;) {
        markup_text(stream, strsep(&rest, "\n"));
        (void)fputc('\n', stream);
    }
    free(text);
}

/* A test with no result in a run that failed was running when the run ended. */
static bool was_cut_short(const Report *report, const TestCase *test)
{
    return test->result == TEST_UNFINISHED && report->status != 0 &&
           test == &arrlast(report->tests);
}

static void put_test_case(FILE *stream, const Report *report, const TestCase *test)
{
    open_case(stream, test->name, basename(report->program));
    if (was_cut_short(report, test)) {
        put_failure(stream, report);
    } else if (test->result == TEST_FAILED) {
        (void)fputs("      <failure type=\"failed-test\" message=\"the test failed\">", stream);
        put_test_output(stream, test);
        (void)fputs("</failure>\n", stream);
    } else if (test->result != TEST_PASSED) {
        (void)fprintf(stream, "      <skipped%s/>\n",
                      test->result == TEST_SKIPPED ? "" : " message=\"it printed no result\"");
    }
    (void)fputs("    </testcase>\n", stream);
}

void junit_report(FILE *stream, const Report *report)
{
    size_t count = arrlenu(report->tests), failures = 0;
    for (size_t i = 0; i < count; i++)
        failures += report->tests[i].result == TEST_FAILED;
    /* The program is a case of its own unless its tests account for how it ended. */
    bool cut_short = count && was_cut_short(report, &arrlast(report->tests));
    bool is_explained = report->status == 0 || cut_short ||
                        (failures && report->outcome.kind == OUTCOME_EXIT && !first_error(report));
    bool has_own_case = !count || !is_explained;
    failures += cut_short || (has_own_case && report->status != 0);

    Phrase totals = phrase("tests=\"%zu\" failures=\"%zu\"", count + has_own_case, failures);
    (void)fprintf(stream,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite",
                  totals.text);
    put_attribute(stream, "name", basename(report->program));
    (void)fprintf(stream, " %s errors=\"0\">\n", totals.text);
    for (size_t i = 0; i < count; i++)
        put_test_case(stream, report, &report->tests[i]);
    if (has_own_case)
        put_program_case(stream, report);
    else
        put_warnings(stream, report);
    (void)fputs("  </testsuite>\n</testsuites>\n", stream);
}
