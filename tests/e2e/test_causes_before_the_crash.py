"""A memory error that did its harm through a decision is named beside the crash's own trail."""

import functools
import re

import pytest
from causes import assert_mistakes_are_named, mark_in, steps_of

SOURCE = """#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa))
struct Job { struct Job *next; int is_ready; int *result; };
int answer, table[4], *nothing;
APART int *choose(int is_ready) {
    if (is_ready == 7)
        return &answer;
    return nothing;
}
APART void fill(int *flag, int fills) {
    if (fills)
        *flag = 7;
}
APART int unset(void) {
    int flag; /* unset */
    fill(&flag, WRONG(0, 1));
    if (flag == 7)
        nothing = &answer;
    return *choose(0);
}
APART struct Job *make(int size) {
    struct Job *job = malloc(size); /* small */
    job->is_ready = 7;
    return job;
}
APART int freed(void) {
    struct Job *job = make(sizeof *job);
    job->next = NULL;
    WRONG(free(job), ); /* freed */
    if (!job->next)
        nothing = &answer;
    return *choose(0);
}
APART int overrun(void) {
    unsigned char *flags = calloc(WRONG(3, 4), 1); /* overrun */
    if (flags[3] == WRONG(1, 0))
        nothing = &answer;
    return *choose(0);
}
APART int masks(void) {
    unsigned *key = (unsigned *)strdup("ab");
    if ((*key & 0xffff) != 0x6261)
        nothing = &answer;
    return *choose(0);
}
APART int skims(void) {
    unsigned short *heads = malloc(4096);
    for (int i = 0; i < 2048; i++) {
        if (heads[i] > 9)
            fill(&answer, 0);
    }
    return *choose(0);
}
APART int twice(void) {
    struct Job *job = make(sizeof *job);
    free(job);
    if (job->is_ready != 1)
        free(job);
    return 0;
}
int main(int argc, char **argv) {
    switch (*argv[1]) {
    case 'u': return unset() == 99;
    case 'f': return freed() == 99;
    case 'o': return overrun() == 99;
    case 'm': return masks() == 99;
    case 's': return skims() == 99;
    case 't': return twice() == 99;
    }
}
"""
line = functools.partial(mark_in, SOURCE)
ALSO = r"also, \d+ instructions before the crash, "
PATTERNS = {
    "unset": rf"(?s), after unset used flag.*{ALSO}unset read flag.*declared at {line('unset')}",
    "freed": rf"(?s){ALSO}freed read in a heap block.*freed by free in freed at {line('freed')}",
    "overrun": rf"(?s){ALSO}overrun read just past the end of.*overrun at {line('overrun')}",
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("port", ["armel", "armhf", "arm64"])
def test_the_first_memory_error_is_named(compile_snippet, port, level):
    assert_mistakes_are_named(compile_snippet, SOURCE, PATTERNS, port, level)


@pytest.mark.parametrize("bug", ["masks", "skims", "twice"])
def test_a_harmless_read_or_the_same_mistake_is_not_added(compile_snippet, bug):
    program = compile_snippet("arm64", SOURCE, "-O0", "-DWRONG(wrong,right)=wrong", "-fno-builtin")
    steps = steps_of(program, bug)
    assert "\n" in steps and not re.search(ALSO, steps), steps


@pytest.mark.parametrize("checks", ["heap", "uninit"])
def test_a_run_that_was_checked_already_gets_the_other_check(compile_snippet, checks):
    program = compile_snippet("arm64", SOURCE, "-O0", "-DWRONG(wrong,right)=wrong", "-fno-builtin")
    bug = {"heap": "unset", "uninit": "freed"}[checks]
    assert re.search(PATTERNS[bug], steps_of(f"--check={checks}", program, bug))


def test_a_run_that_a_limit_stopped_is_not_said_to_have_crashed(compile_snippet):
    source = """#include <stdlib.h>
        int main(void) { char *text = malloc(3); text[3] = 0; for (;;) continue; }"""
    program = compile_snippet("arm64", source, "-O0")
    steps = steps_of("--max-instructions=200000", program, kind="limit")
    assert "before the limit, main wrote just past the end" in steps and "crash" not in steps
