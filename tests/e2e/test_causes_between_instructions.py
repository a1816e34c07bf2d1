"""The steps name assignments that have no instruction, and the places that handed a pointer on."""

import functools

import pytest
from causes import assert_mistakes_are_named, mark_in

SOURCE = """#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa))
struct Entry { char *key, *value; } entry;
long *volatile kept;
volatile int level, found;
APART void keep(struct Entry *entry, char *text, int is_empty) {
    char *key = 0;
    if (!is_empty) {
        found++;
        key = WRONG(text + 1, strdup(text + 1)); /* borrowed */
        found++;
    }
    entry->key = key;
}
static inline void count(int *counter) {
    *counter = level;
}
APART void tally(int *unset) {
    int total;
    found++;
    count(WRONG(unset, &total)); /* inlined */
}
APART void fifth(int a, int b, int c, int d, int e, int f, int g, int h, int *out) {
    *out = a + b + c + d + e + f + g + h;
}
APART void on_stack(int *unset) {
    int total;
    fifth(1, 2, 3, 4, 5, 6, 7, 8, WRONG(unset, &total)); /* ninth */
    found = total;
}
APART void wrapped(int *unset) {
    int total;
    memset(
        WRONG(unset, &total), /* wrapped */
        0, sizeof total);
    found = total;
}
APART void fill(void) {
    size_t size = WRONG(1 << 12, (1 << 24) * sizeof(long)); /* size */
    found++;
    long *table = malloc(size);
    table[(1 << 24) - 1 - level] = 1;
    kept = table;
}
APART char *take(struct Entry *entry) {
    return entry->key; /* taken */
}
APART void twice(void) {
    entry = (struct Entry){strdup("key"), strdup("value")};
    char *taken = take(&entry);
    free(WRONG(entry.key, entry.value));
    free(taken);
}
APART void visit(int depth);
APART void descend(int depth) {
    visit(WRONG(depth, depth - 1)); /* descend */
    found++;
}
APART void visit(int depth) {
    if (depth)
        descend(depth); /* visit */
    found++;
}
APART void walk(void) {
    static long all;
    long **list = malloc(2 * sizeof *list);
    list[0] = &all;
    list[1] = WRONG(list[0], 0); /* last */
    for (; *list || WRONG(1, 0); list++)
        found = **(long *volatile *)list;
}
int main(int argc, char **argv) {
    switch (*argv[1]) {
    case 'b': return keep(&entry, strdup("-name"), 0), free(entry.key), 0;
    case 'i': return tally(0), 0;
    case 'n': return on_stack(0), 0;
    case 'w': return wrapped(0), 0;
    case 's': return fill(), 0;
    case 't': return twice(), 0;
    case 'r': return visit(3), 0;
    case 'l': return walk(), 0;
    }
}
"""
line = functools.partial(mark_in, SOURCE)
PATTERNS = {
    "borrowed": rf"in keep at {line('borrowed')}",
    "inlined": rf"passed to count by tally at {line('inlined')}",
    "ninth": rf"passed to fifth.* by on_stack at {line('ninth')}",
    "wrapped": rf"passed to memset by wrapped at {line('wrapped')}",
    "size": rf"its size came from .* in fill at {line('size')}",
    "twice": rf"(?s)double free.*(read|pointed to it) .*at {line('taken')}",
    "recursion": rf"(?s)(?=.*{line('descend')})(?=.*{line('visit')}).*each round also makes",
    "last": rf"its last element is not zero, and was written by walk at {line('last')}",
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("port", ["armel", "armhf", "arm64"])
def test_the_line_that_handed_the_value_on_is_named(compile_snippet, port, level):
    assert_mistakes_are_named(compile_snippet, SOURCE, PATTERNS, port, level)
