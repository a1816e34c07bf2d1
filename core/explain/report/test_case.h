/* One test that the program has told of in its output. */
#pragma once

typedef enum TestResult {
    TEST_UNFINISHED,
    TEST_PASSED,
    TEST_FAILED,
    TEST_SKIPPED,
} TestResult;

typedef struct TestCase {
    char *name;
    TestResult result;
    char *output; /* what it printed, unless it passed; an stb_ds array with no terminator */
} TestCase;
