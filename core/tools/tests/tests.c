/* Splits the output into lines, and gives each line to the test that it belongs to. */
#include "core/tools/tests/tests.h"

#include "core/base/containers.h"
#include "core/explain/report/report.h"
#include "core/explain/report/test_case.h"
#include "core/tools/tests/lines.h"

#include <string.h>

enum {
    LONGEST_LINE = 4096,
    MAX_TESTS = 1 << 20,
    MOST_OUTPUT_OF_A_TEST = 64 << 10,
    MOST_OUTPUT = 64 << 20,
};

typedef struct Tests {
    TestCase *cases;
    struct {
        char *key;
        size_t value; /* the latest case of that name, plus one */
    } * by_name;
    size_t speaker; /* the case whose output comes next, plus one; or 0 */
    size_t output_size;
    struct {
        char text[LONGEST_LINE];
        size_t length;
    } lines[2]; /* the unfinished ones of stdout and of stderr */
} Tests;

static TestCase *speaker_of(Tests *tests)
{
    return tests->speaker ? &tests->cases[tests->speaker - 1] : NULL;
}

static void add_output(Tests *tests, const char *line)
{
    TestCase *speaker = speaker_of(tests);
    size_t length = strlen(line);
    if (!speaker || arrlenu(speaker->output) > MOST_OUTPUT_OF_A_TEST ||
        tests->output_size > MOST_OUTPUT)
        return;
    *(char *)mempcpy(arraddnptr(speaker->output, length + 1), line, length) = '\n';
    tests->output_size += length + 1;
}

static void give_result(Tests *tests, TestResult result)
{
    TestCase *test = speaker_of(tests);
    test->result = result;
    if (result == TEST_PASSED) {
        tests->output_size -= arrlenu(test->output);
        arrfree(test->output);
    }
}

/* A result belongs to the test that is running. Without one, it announces its test itself. */
static void take_test(Tests *tests, const TestLine *line, const char *name)
{
    static const TestResult results[] = {[TEST_LINE_STARTED] = TEST_UNFINISHED,
                                         [TEST_LINE_PASSED] = TEST_PASSED,
                                         [TEST_LINE_FAILED] = TEST_FAILED,
                                         [TEST_LINE_SKIPPED] = TEST_SKIPPED};
    tests->speaker = shget(tests->by_name, name);
    if (line->kind == TEST_LINE_OUTPUT_OF)
        return;
    const TestCase *known = speaker_of(tests);
    if (known && known->result != TEST_UNFINISHED && line->is_repeat) {
        tests->speaker = 0;
        return;
    }
    if (!known || known->result != TEST_UNFINISHED || line->kind == TEST_LINE_STARTED) {
        if (arrlenu(tests->cases) == MAX_TESTS)
            return;
        arrput(tests->cases, (TestCase){.name = alloc_string(name)});
        tests->speaker = arrlenu(tests->cases);
        shput(tests->by_name, arrlast(tests->cases).name, tests->speaker);
    }
    give_result(tests, results[line->kind]);
    if (line->kind != TEST_LINE_STARTED && !(line->is_tap && line->kind == TEST_LINE_FAILED))
        tests->speaker = 0;
}

/* If a Rust test prints something, its result ends up on a later line. */
static bool take_late_result(Tests *tests, const char *line)
{
    const TestCase *speaker = speaker_of(tests);
    bool failed = strcmp(line, "FAILED") == 0;
    if (!speaker || speaker->result != TEST_UNFINISHED || (!failed && strcmp(line, "ok") != 0))
        return false;
    give_result(tests, failed ? TEST_FAILED : TEST_PASSED);
    tests->speaker = 0;
    return true;
}

static void take_line(Tests *tests, char *text)
{
    TestLine line = test_line_parse(text);
    if (line.name_length) {
        char *name = alloc_printf("%.*s", (int)line.name_length, line.name);
        take_test(tests, &line, name);
        free(name);
    } else if (line.kind != TEST_LINE_OTHER || strcmp(text, "failures:") == 0) {
        tests->speaker = 0;
    } else if (!take_late_result(tests, text)) {
        add_output(tests, text);
    }
}

static void end_line(Tests *tests, bool of_stderr)
{
    tests->lines[of_stderr].text[tests->lines[of_stderr].length] = '\0';
    tests->lines[of_stderr].length = 0;
    take_line(tests, tests->lines[of_stderr].text);
}

static void printed(Tool *tool, OutputStream stream, const void *data, size_t size)
{
    Tests *tests = tool->data;
    bool of_stderr = stream != STREAM_STDOUT;
    size_t *length = &tests->lines[of_stderr].length;
    for (const char *c = data; c != (const char *)data + size; c++) {
        if (*c == '\n')
            end_line(tests, of_stderr);
        else if (*length < LONGEST_LINE - 1)
            tests->lines[of_stderr].text[(*length)++] = *c;
    }
    if (stream == STREAM_MESSAGE && *length)
        end_line(tests, of_stderr);
}

static void add_to_report(Tool *tool, Report *report)
{
    Tests *tests = tool->data;
    for (unsigned of_stderr = 0; of_stderr < 2; of_stderr++) {
        if (tests->lines[of_stderr].length)
            end_line(tests, of_stderr);
    }
    report->tests = tests->cases;
}

static void stop(Tool *tool)
{
    Tests *tests = tool->data;
    for (size_t i = 0; i < arrlenu(tests->cases); i++) {
        free(tests->cases[i].name);
        arrfree(tests->cases[i].output);
    }
    arrfree(tests->cases);
    shfree(tests->by_name);
}

const ToolType tests_tool = {
    "tests",
    .data_size = sizeof(Tests),
    .events = {.stop = stop, .printed = printed, .add_to_report = add_to_report},
};
