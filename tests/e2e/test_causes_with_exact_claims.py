"""A step blames the store, the array, the function and the call that the source has."""

import functools

import pytest
from causes import assert_mistakes_are_named, mark_in

SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa))
struct Queue { long *volatile count; long *first; } queue;
long number;
void *volatile kept;
volatile int found, is_wrong = WRONG(1, 0);
APART int beyond(void) {
    long *volatile old = malloc(24), *volatile *next = malloc(24);
    long distance = (long *)next - old;
    *next = &number;
    if (is_wrong) {
        free(old);
        old[distance] = 1;
    }
    return **next;
}
APART int rewritten(void) {
    char *text = malloc(is_wrong ? 8 : 64);
    memset(text, 'x', 64); /* damage */
    memset(text + found, 'x', 64);
    kept = malloc(1 << 12);
    return 0;
}
static inline int count(long *counter) { return *counter; }
APART int inlined(struct Queue *queue) {
    found++;
    return count(queue->first); /* argument */
}
APART FILE *open_one(const char *name) {
    FILE *file = fopen(name, "r");
    if (file || strchr(name, ':'))
        return file;
    for (int i = 0; i < found && !file; i++)
        file = fopen(name + i, "r");
    return file;
}
int main(int argc, char **argv) {
    switch (*argv[1]) {
    case 'b': return beyond();
    case 'r': return rewritten();
    case 'i': return queue.first = is_wrong ? 0 : &number, inlined(&queue);
    case 'f': return fgetc(open_one(is_wrong ? "absent" : "/dev/null")) != EOF;
    }
}
"""
line = functools.partial(mark_in, SOURCE)
PATTERNS = {
    "beyond": "landed .*past the end of a heap block of 24 bytes that had been freed",
    "rewritten": rf"overwritten by memset.* at {line('damage')}",
    "inlined": rf"read from queue.+first in inlined at {line('argument')}",
    "file": r'(?s)^(?!.*strchr).*openat\("absent"\) failed',
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("port", ["armhf", "arm64"])
def test_each_step_names_what_the_source_has(compile_snippet, port, level):
    assert_mistakes_are_named(compile_snippet, SOURCE, PATTERNS, port, level)
