"""The steps name the copy that let a pointer outlive its block, and the array that was overrun."""

import functools

import pytest
from causes import assert_mistakes_are_named, mark_in

SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa))
struct Item { char *name; } first, second;
struct Text { long **volatile start, **volatile cursor; } text;
long number;
APART void copy(struct Item *to, struct Item *from) {
    to->name = WRONG(from->name, strdup(from->name)); /* shallow */
}
APART void destroy(struct Item *item) { free(item->name); }
APART int shallow(void) {
    first.name = strdup("first");
    copy(&second, &first);
    destroy(&second);
    destroy(&first);
    return 0;
}
APART void grow(struct Text *text) {
    long **moved = realloc(text->start, 4096);
    text->cursor = WRONG(text->start, moved); /* stale */
    text->start = moved;
}
APART int stale(void) {
    text.start = malloc(16);
    text.start[0] = &number;
    first.name = malloc(16);
    grow(&text);
    return **text.cursor;
}
APART char *label(int count) {
    static struct { char text[WRONG(8, 64)]; } buffer; /* static */
    for (int i = 0; i < count; i++)
        buffer.text[i] = 0;
    return buffer.text;
}
APART void mark(int count) {
    static int marks[WRONG(2, 64)]; /* marks */
    for (int i = 0; i < count; i++)
        marks[i] = i;
    number = marks[count / 2];
}
APART void keep(int *before, int *values, int *after) { *before = *values = *after = 0; }
APART long sum(int count) {
    int before[4], after[4];
    int values[8] = {0}; /* summed */
    long total = 0;
    keep(before, values, after);
    for (int i = 0; i < count; i++)
        total += values[i];
    return total;
}
APART int next(char **cursor) { return *(*cursor)++; }
APART int parse(char *text) {
    return next(WRONG((char **)text, &text)) == 99; /* passed */
}
APART int cut(void) {
    char *whole = malloc(1 << 20);
    *whole = 0;
    volatile WRONG(int, long) kept = (long)whole; /* cut */
    return strcmp("name", (char *)(long)kept) == 99;
}
int main(int argc, char **argv) {
    switch (*argv[1]) {
    case 'd': return shallow() == 99;
    case 'r': return stale() == 99;
    case 'v': return label(1 << WRONG(20, 4)) == 0;
    case 'm': return mark(1 << WRONG(20, 4)), 0;
    case 's': return sum(1 << WRONG(20, 3)) == 99;
    case 'p': return parse(strdup("not the address of anything"));
    case 'c': return cut() == 99;
    }
}
"""
line = functools.partial(mark_in, SOURCE)
PATTERNS = {
    "double": rf"freed through a copy .* in second.name by copy at {line('shallow')}",
    "realloc": rf"(?s)moved by realloc.* by grow at {line('stale')}",
    "marks": rf"marks is declared at {line('marks')}",
    "sum": rf"values is declared at {line('summed')}",
    "passed": rf"pointer that next read through at .* was passed by parse at {line('passed')}",
    "variable": rf"buffer is declared at {line('static')}",
}


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
@pytest.mark.parametrize("port", ["armel", "armhf", "arm64"])
def test_the_copy_or_the_declaration_is_named(compile_snippet, port, level):
    assert_mistakes_are_named(compile_snippet, SOURCE, PATTERNS, port, level)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_cut_pointer_is_followed_through_the_second_argument_of_strcmp(compile_snippet, level):
    pattern = rf"cut to 32 bits by .* in cut at {line('cut')}"
    assert_mistakes_are_named(compile_snippet, SOURCE, {"cut": pattern}, "arm64", level)
