"""The steps name the declaration, the call or the store that stands beside a trail."""

import functools

import pytest
from causes import assert_mistakes_are_named, mark_in

SOURCE = """#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define APART __attribute__((noipa))
struct Node { long *volatile left, *volatile right, *volatile up; };
struct Shared { int count; long *value; };
long number;
void *volatile kept;
volatile int found;
APART void link_node(struct Node *node) {
    node->left = &number; /* left */
    WRONG(, node->right = &number);
    node->up = &number; /* up */
}
APART int member(void) {
    kept = memset(malloc(sizeof(struct Node)), 1, sizeof(struct Node));
    free(kept);
    struct Node *node = malloc(sizeof *node);
    link_node(node);
    return *node->right;
}
APART void hold(struct Shared *shared) { WRONG(shared->count = 1, shared->count++); /* reset */ }
APART void drop(struct Shared *shared) { if (!--shared->count) free(shared); }
APART int count(void) {
    struct Shared *shared = malloc(sizeof *shared);
    *shared = (struct Shared){1, &number};
    hold(shared);
    drop(shared);
    return *shared->value;
}
APART void clear(char *text, int length) {
    for (int done = 0; done < length; done += 8)
        memset(text + done, 1, 8);
}
APART void fill(char *text, int length) { clear(text, length); found++; }
APART int lend(void) {
    char text[16];
    fill(text, WRONG(1 << 16, sizeof text)); /* lent */
    return text[0] - 1;
}
APART int input(void) {
    char *text = malloc(WRONG(64, 256)); /* small */
    found = read(open("/dev/zero", O_RDONLY), text, 256); /* read */
    kept = malloc(4096);
    free(text);
    return 0;
}
APART size_t distance(char *from, char *to) { return WRONG(from - to, to - from); /* minus */ }
APART int size(size_t before) {
    char text[16];
    size_t length = distance(text, text + 8);
    kept = malloc(before + length);
    return *(char *)kept = 0;
}
APART WRONG(int, long) find(void) { return (long)kept; } /* result */
APART int by_result(void) {
    kept = calloc(1, 1 << 20);
    char *volatile text = (char *)(long)find();
    return *text;
}
APART int by_variable(void) {
    WRONG(unsigned, unsigned long) address; /* variable */
    address = (unsigned long)calloc(1, 1 << 20);
    found++;
    kept = (void *)(unsigned long)address;
    return *(char *)kept;
}
int main(int argc, char **argv) {
    switch (*argv[1]) {
    case 'm': return member();
    case 'c': return count();
    case 'l': return lend();
    case 'i': return input();
    case 's': return size(0);
    case 'r': return by_result();
    case 'v': return by_variable();
    }
}
"""
line = functools.partial(mark_in, SOURCE)
PATTERNS = {
    "member": rf"before it was set in link_node at {line('left')}.*{line('up')}",
    "count": rf"it had been set to 1 in hold at {line('reset')}",
    "lend": rf"passed down by lend at {line('lent')}",
    "input": rf"(?s)overwritten by read\(.* at {line('read')}.*allocated .* at {line('small')}",
    "size": rf"in distance at (about )?{line('minus')}",
}
TRUNCATIONS = {
    "result": rf"find returns only 32 bits, as declared at {line('result')}",
    "variable": rf"address has only 32 bits, as declared at {line('variable')}",
}
levels = pytest.mark.parametrize("level", ["-O0", "-O2"])


@levels
@pytest.mark.parametrize("port", ["armel", "armhf", "arm64"])
def test_the_line_beside_the_trail_is_named(compile_snippet, port, level):
    assert_mistakes_are_named(compile_snippet, SOURCE, PATTERNS, port, level)


@levels
def test_the_declaration_that_cut_a_pointer_is_named(compile_snippet, level):
    assert_mistakes_are_named(compile_snippet, SOURCE, TRUNCATIONS, "arm64", level)
