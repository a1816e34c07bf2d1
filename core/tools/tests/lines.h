/* Recognises the lines that Rust's libtest, GoogleTest and TAP print about their tests. */
#pragma once

#include "core/base/base.h"

typedef enum TestLineKind {
    TEST_LINE_OTHER,
    TEST_LINE_STARTED,
    TEST_LINE_PASSED,
    TEST_LINE_FAILED,
    TEST_LINE_SKIPPED,
    TEST_LINE_OUTPUT_OF, /* what a failed test printed comes next */
    TEST_LINE_SUITE_PASSED,
    TEST_LINE_SUITE_FAILED,
} TestLineKind;

typedef struct TestLine {
    TestLineKind kind;
    const char *name; /* of the test, within the line; empty if the line names none */
    size_t name_length;
    bool is_tap;    /* TAP explains a result after it, and the others do so before */
    bool is_repeat; /* GoogleTest's summary names tests again */
} TestLine;

/* `line` has no line feed. Colours and a carriage return are removed from it first. */
TestLine test_line_parse(char *line);
