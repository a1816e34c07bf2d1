/* One small parser for each format of test output. */
#include "core/tools/tests/lines.h"

#include <ctype.h>
#include <string.h>

#define DIGITS "0123456789"

/* What follows `prefix`, or NULL if `text` starts otherwise. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static const char *before(const char *start, const char *end, const char *suffix)
{
    size_t length = strlen(suffix);
    return (size_t)(end - start) >= length && memcmp(end - length, suffix, length) == 0
               ? end - length
               : NULL;
}

static TestLine named(TestLineKind kind, const char *name, const char *end)
{
    return (TestLine){.kind = kind, .name = name, .name_length = (size_t)(end - name)};
}

static TestLine unnamed(TestLineKind kind)
{
    return (TestLine){.kind = kind, .name = ""};
}

/* Terminals end a colour with "ESC [ m", and xterm's terminfo entry puts "ESC ( B" before that. */
static void remove_colours(char *line)
{
    char *out = line;
    for (const char *in = line; *in;) {
        if (in[0] == '\x1b' && (in[1] == '[' || in[1] == '(')) {
            in += 2 + strspn(in + 2, DIGITS ";");
            in += *in != '\0';
        } else if (*in == '\r' || *in == '\x0f') {
            in++;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
}

static TestLine parse_libtest(const char *line)
{
    static const char dots[] = " ... ";
    const char *name, *end;
    if (after(line, "test result: ok. "))
        return unnamed(TEST_LINE_SUITE_PASSED);
    if (after(line, "test result: FAILED. "))
        return unnamed(TEST_LINE_SUITE_FAILED);
    if ((name = after(line, "---- ")) && (end = before(name, strchr(name, '\0'), " stdout ----")))
        return named(TEST_LINE_OUTPUT_OF, name, end);
    if (!(name = after(line, "test ")) || !(end = strstr(name, dots)))
        return unnamed(TEST_LINE_OTHER);

    const char *result = end + strlen(dots);
    const char *before_mode = before(name, end, " - should panic");
    end = before_mode ? before_mode : end;
    if (strcmp(result, "ok") == 0 || after(result, "ok <") || after(result, "bench:"))
        return named(TEST_LINE_PASSED, name, end);
    if (after(result, "FAILED"))
        return named(TEST_LINE_FAILED, name, end);
    return named(after(result, "ignored") ? TEST_LINE_SKIPPED : TEST_LINE_STARTED, name, end);
}

static TestLine parse_googletest(const char *line)
{
    static const struct {
        const char *mark;
        TestLineKind kind;
    } marks[] = {
        {"[ RUN      ] ", TEST_LINE_STARTED},      {"[       OK ] ", TEST_LINE_PASSED},
        {"[  FAILED  ] ", TEST_LINE_FAILED},       {"[  SKIPPED ] ", TEST_LINE_SKIPPED},
        {"[  PASSED  ] ", TEST_LINE_SUITE_PASSED},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        /* A test's own output need not end with a line feed. */
        const char *name = strstr(line, marks[i].mark);
        if (!name)
            continue;
        name += strlen(marks[i].mark);
        const char *end = name + strcspn(name, " ,");
        /* The summary gives a count in place of a name. */
        if (name + strspn(name, DIGITS) != end) {
            TestLine test = named(marks[i].kind, name, end);
            test.is_repeat =
                test.kind != TEST_LINE_STARTED && !before(name, strchr(name, '\0'), " ms)");
            return test;
        }
        if (marks[i].kind == TEST_LINE_FAILED)
            return unnamed(TEST_LINE_SUITE_FAILED);
        return unnamed(marks[i].kind == TEST_LINE_SUITE_PASSED ? marks[i].kind : TEST_LINE_OTHER);
    }
    return unnamed(TEST_LINE_OTHER);
}

/* A directive follows the first # that has no backslash before it. */
static const char *find_directive(const char *text)
{
    while (*text && *text != '#')
        text += text[0] == '\\' && text[1] ? 2 : 1;
    return text;
}

/* TAP lets a result go without its number, but a bare "ok" is too common a word to count. */
static TestLine parse_tap(const char *line)
{
    if (after(line, "Bail out!"))
        return unnamed(TEST_LINE_SUITE_FAILED);
    const char *failure = after(line, "not ok ");
    const char *number = failure ? failure : after(line, "ok ");
    if (!number)
        return unnamed(TEST_LINE_OTHER);
    const char *number_end = number + strspn(number, DIGITS);
    if (number == number_end ? !after(number, "- ") : *number_end && *number_end != ' ')
        return unnamed(TEST_LINE_OTHER);

    const char *name = number_end + strspn(number_end, " -");
    const char *end = find_directive(name);
    const char *directive = end + strspn(end, "# ");
    bool skipped = strncasecmp(directive, "skip", 4) == 0 ||
                   (failure && strncasecmp(directive, "todo", 4) == 0);
    while (end > name && isspace((unsigned char)end[-1]))
        end--;
    TestLineKind kind = skipped ? TEST_LINE_SKIPPED : failure ? TEST_LINE_FAILED : TEST_LINE_PASSED;
    TestLine result = name == end ? named(kind, number, number_end) : named(kind, name, end);
    result.is_tap = true;
    return result;
}

TestLine test_line_parse(char *line)
{
    remove_colours(line);
    TestLine parsed = parse_libtest(line);
    if (parsed.kind == TEST_LINE_OTHER)
        parsed = parse_tap(line);
    return parsed.kind == TEST_LINE_OTHER ? parse_googletest(line) : parsed;
}
