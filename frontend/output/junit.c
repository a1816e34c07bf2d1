/* Writes a report as JUnit XML. */
#include "frontend/output/junit.h"

#include "core/base/containers.h"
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

static void put_failure(FILE *stream, const Report *report)
{
    Finding *const *list = findings_list(report->findings);
    const Finding *cause = NULL;
    for (size_t i = 0; !cause && i < arrlenu(list); i++)
        cause = list[i]->severity == SEVERITY_ERROR ? list[i] : NULL;
    (void)fputs("      <failure", stream);
    put_attribute(stream, "type", cause ? finding_kinds[cause->kind].name : "status");
    put_attribute(stream, "message",
                  cause ? cause->message : phrase("ended with status %d", report->status).text);
    put_text_report(stream, report, "failure");
}

void junit_report(FILE *stream, const Report *report)
{
    const char *name = basename(report->program);
    int failures = report->status != 0;
    (void)fprintf(stream,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<testsuites tests=\"1\" failures=\"%d\">\n  <testsuite",
                  failures);
    put_attribute(stream, "name", name);
    (void)fprintf(stream, " tests=\"1\" failures=\"%d\" errors=\"0\">\n    <testcase", failures);
    put_attribute(stream, "name", name);
    (void)fputs(" classname=\"faultline\">\n", stream);
    if (!failures && json_object_get(report->extra, "replaced_by_host_program"))
        (void)fputs(
            "      <skipped message=\"it became a host program, whose status is not known\"/>\n",
            stream);
    if (failures) {
        put_failure(stream, report);
    } else if (arrlenu(findings_list(report->findings)) || report->needs) {
        (void)fputs("      <system-err", stream);
        put_text_report(stream, report, "system-err");
    }
    (void)fputs("    </testcase>\n  </testsuite>\n</testsuites>\n", stream);
}
