"""The steps name the code that left out a store, or the check that should have stopped one."""

import functools

import pytest
from causes import assert_mistakes_are_named, mark_in

SOURCE = """#include <assert.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa))
struct Text { char *start, *cursor; long length, room; } text;
struct Table { long count; long cells[4]; long *volatile next; } table;
long number;
void *volatile kept;
volatile int found, is_wrong = WRONG(1, 0);
APART void dirty(void) { volatile char bytes[256]; memset((void *)bytes, 1, sizeof bytes); }
APART int get(long **out) {
    if (is_wrong) /* early */
        return 1; /* left */
    *out = &number;
    found++;
    return 0;
}
APART int output(void) {
    long *value;
    get(&value); /* asked */
    return *value;
}
APART int deeper(void) { volatile char room[64]; return *room = output(); }
APART void grow(struct Text *text) {
    char *larger = malloc(1 << 20);
    free(text->start);
    text->cursor = larger; /* mended */
    if (!is_wrong)
        text->start = larger;
}
APART int holder(void) {
    text.start = malloc(1 << 20);
    grow(&text);
    return *text.start = 0;
}
APART void put(struct Text *text) {
    if (text->length == (is_wrong ? -1 : text->room)) /* full */
        text->start = realloc(text->start, text->room *= 2);
    text->start[text->length] = 1;
    text->length += 1 << 10;
}
APART int growth(void) {
    text.start = malloc(text.room = 1 << 10);
    for (int i = 0; i < 1 << 12; i++)
        put(&text);
    return 0;
}
APART void set(struct Table *table, int index) {
    if (index > (is_wrong ? 4 : 3)) /* bound */
        return;
    table->cells[index] = 1;
}
APART int bound(void) {
    table.next = &number;
    set(&table, 4);
    return *table.next;
}
APART int divide(int total, int count) {
    if ((is_wrong ? total : count) == 0) /* zero */
        exit(0);
    return total / count;
}
APART void say_list(const char *format, va_list list) { vsnprintf(0, 0, format, list); found++; }
APART void say(const char *format, ...) {
    va_list list;
    va_start(list, format);
    say_list(format, list);
    va_end(list);
}
APART void report(void) { say(is_wrong ? "%s" : "%d", 7); } /* format */
APART int cursor(void) {
    char *start = malloc(1 << 12), *at = start;
    for (int i = 0; i < (is_wrong ? 1 << 24 : 1 << 8); i++) {
        *at++ = 1;
        *at++ = 2;
        *at++ = 3;
    }
    kept = start;
    return 0;
}
APART void again(int number) { signal(number, SIG_DFL); raise(number); }
APART int handled(void) {
    signal(SIGABRT, again);
    found = is_wrong + 1; /* two */
    assert(found == 1);
    return 0;
}
APART int idle(void) {
    if (!is_wrong)
        table.next = &number;
    table.next == &number; /* idle */
    return *table.next;
}
APART int grown(int count) {
    dirty();
    long *volatile *cells = __builtin_alloca(count * sizeof *cells);
    cells[count / 2 + is_wrong] = &number;
    return *cells[count / 2];
}
#ifdef NEVER
void unmatched(void) { if (found) {
}
#endif
int main(int argc, char **argv) {
    switch (*argv[1]) {
    case 'o': return dirty(), deeper();
    case 'h': return holder();
    case 'g': return growth();
    case 'b': return bound();
    case 'd': return divide(1, 0);
    case 'f': return report(), 0;
    case 'r': return handled();
    case 'i': return idle();
    case 'a': return grown(16);
    case 'c': return cursor();
    }
}
"""
line = functools.partial(mark_in, SOURCE)
PATTERNS = {
    "output": rf"(?s)passed to get at {line('asked')}, which returned.* without setting it",
    "holder": rf"just after that call to free, grow had set text.+cursor at {line('mended')}",
    "bound": rf"(?s)overran `table.+cells`.*passed a test in set at {line('bound')}",
    "format": rf"`%s` took argument 1 .* in report at {line('format')}",
    "raised": rf"(?s)an assertion failed.*stored at {line('two')}",
    "idle": rf"the statement `table.next == &number` at {line('idle')} has no effect",
    "alloca": "which was never written after its function had grown its frame",
    "cursor": "past the end of a heap block of 4096 bytes",
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("port", ["armel", "armhf", "arm64"])
def test_the_code_that_left_a_store_out_is_named(compile_snippet, port, level):
    patterns = dict(PATTERNS)
    if level == "-O0":
        patterns["growth"] = rf"by a test at {line('full')}, put had skipped the store to"
    if port == "armel":
        patterns["divide"] = rf"the division was decided by a test in divide at {line('zero')}"
    assert_mistakes_are_named(compile_snippet, SOURCE, patterns, port, level)
