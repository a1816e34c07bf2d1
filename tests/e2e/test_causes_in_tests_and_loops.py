"""The steps name the test or the loop that decided a crash, and leave out what did not."""

import re

import pytest
from causes import assert_mistakes_are_named, mark_in, steps_of
from harness import faultline

SOURCE = """#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa))
struct Node { struct Node *next; int users, value; } node, *cursor, *nodes[4];
int used;
APART int value_of(struct Node *node) { return node->value; }
APART void advance(struct Node *at) {
    if (WRONG(!, ) at->next) /* chose */
        cursor = at->next;
    else
        used++;
}
APART int peek(struct Node *at) {
    if (at->next)
        used++;
    return value_of(cursor);
}
APART int after_slash(const char *name) {
    const char *slash = strrchr(name, '/');
    if (WRONG(!, ) slash) /* slash */
        name = slash + 1;
    return strlen(name) == 99;
}
static inline int label(struct Node *named) {
    if (WRONG(!, ) named) { /* folded */
        value_of(named);
        used++;
    }
    return 0;
}
APART void put(struct Node *node) {
    if (--node->users == 0)
        free(node);
}
APART int drop(int count) {
    for (int i = 0; i < 4; i++) {
        nodes[i] = calloc(1, sizeof node);
        nodes[i]->users = i < count ? 2 : 1;
        nodes[i]->next = &node;
    }
    for (int i = 0; i < count WRONG(+ 1, ); i++) /* last */
        put(nodes[i]);
    return value_of(nodes[count]->next);
}
struct Table { struct Node *slots; int size; } empty;
APART struct Node *find(struct Table *table, int key) {
    if (key < table->size WRONG(+ 1, )) /* found */
        return table->slots;
    return &node;
}
APART int third(struct Node *node) { return value_of(node) + 1; }
APART int second(struct Node *node) { return third(node) + 1; }
APART int first(struct Node *node) { return second(node) + 1; }
int main(int argc, char **argv) {
    cursor = &node;
    switch (*argv[1]) {
    case 'c': return advance(&node), peek(&node);
    case 's': return after_slash(argv[1]);
    case 'f': return label(NULL);
    case 'l': return drop(2);
    case 'r': return value_of(find(&empty, 0));
    case 'p': return first(WRONG(node.next, &node)) - 3;
    }
}"""


def place(mark, source=SOURCE):
    return mark_in(source, mark)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_deciding_test_is_named(compile_snippet, port, level):
    patterns = {
        "chose": f"(although|because) a test in advance at {place('chose')} had found",
        "slash": f"a test in after_slash at {place('slash')} had found",
        "folded": f"a test in label at {place('folded')}",
        "last": f"the last iteration of the loop that is tested in drop at {place('last')}",
        "read": f"the read at .* was decided by a test in find at {place('found')}",
    }
    assert_mistakes_are_named(compile_snippet, SOURCE, patterns, port, level)


def test_a_chain_of_calls_is_one_step(compile_snippet, port):
    program = compile_snippet(port, SOURCE, "-O0", "-DWRONG(wrong,right)=wrong")
    steps = re.sub(r" at snippet\.c:\d+", "", steps_of(program, "plumbing")).splitlines()
    assert steps[1:4] == [
        "it was passed to value_of by third",
        "it had come through second, first and main",
        "it was read from node.next in main",
    ]


FILLING = """#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa))
int one = 1, dumps_core = 1, value, *pointers[4];
APART void *dirty(int size) { free(memset(malloc(size), 1, size)); return malloc(size); }
APART int *at(int **array, int index) { return array[index]; }
APART int gap(int count) {
    int **array = dirty(64 * sizeof *array);
    for (int i = 8 WRONG(+ 1, ); i < count; i++) /* fills */
        array[i] = &value;
    return *at(array, 8);
}
APART int spill(char *block, int length) {
    int **after = malloc(sizeof *after);
    *after = &value;
    for (int i = 0; i < length; i++)
        ((volatile char *)block)[i] = 1;
    return *at(after, 0);
}
APART int narrow(int width, int height) {
    WRONG(unsigned char, int) size; /* narrow */
    size = width * height;
    return spill(malloc(size), width * height);
}
APART int choose(int length) {
    char *block;
    if (length WRONG(>, <) 16) /* chooses */
        block = malloc(16);
    else
        block = calloc(length, 1);
    return spill(block, length);
}
APART void fetch(int **result, int size) {
    *result = NULL;
    at(pointers, 0);
    if (size WRONG(<, >) 0) /* replaces */
        *result = at(pointers, 1);
}
APART int move(struct { int **start, **volatile at; } *list) {
    int **start = realloc(list->start, 4096);
    list->at = WRONG(list->start, start) + 1; /* moves */
    list->start = start;
    return 0;
}
APART int **dereference(int ***place) { return *place; }
APART int stale(void) {
    int **list[2] = {calloc(4, sizeof(int *))};
    list[0][1] = &value;
    dirty(200);
    move((void *)list);
    return *at(dereference(&list[1]), 0);
}
APART void die(const char *message) {
    fputs(message, stderr);
    if (dumps_core)
        abort();
    exit(1);
}
int main(int argc, char **argv) {
    int *result;
    pointers[1] = &value;
    switch (*argv[1]) {
    case 'g': return gap(20);
    case 'n': return narrow(16, 17);
    case 'c': return choose(100);
    case 'k': return fetch(&result, 1), *result;
    case 's': return stale();
    case 'd':
        if (one WRONG(==, !=) 1) /* dies */
            die("no good");
    }
}"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_what_chose_a_size_or_left_a_value_unset_is_named(compile_snippet, port, level):
    def at(mark):
        return place(mark, FILLING)

    patterns = {
        "gap": f"the memory just after .* was set in gap at .*, in the loop at {at('fills')}",
        "narrow": f"from 272, .* cut to 8 bits for size, which is declared at {at('narrow')}",
        "choose": f"that call was chosen by a test in choose at {at('chooses')}",
        "kept": f"a test at {at('replaces')}",
        "stale": f"after its freeing, a pointer into it was stored by move at {at('moves')}",
        "die": f"main got here by a test at {at('dies')}",
    }
    assert_mistakes_are_named(compile_snippet, FILLING, patterns, port, level)


def test_a_folded_test_is_found_in_a_namespace(compile_snippet):
    source = """namespace list {
        struct Node { Node *prev, *next; __attribute__((noipa)) void unlink(); };
        void Node::unlink() {
            if (prev)
                prev->next = this;
            if (TESTED)
                next->prev = this;
        }
        }
        list::Node first, last = {&first};
        int main() { last.unlink(); }"""

    def build(member):
        return compile_snippet("armhf", source, f"-DTESTED={member}", name="snippet.cpp")

    assert re.search(r"its use was decided by a test in .*cpp:6", steps_of(build("prev")))
    faultline(build("next")).assert_clean()


def test_the_size_that_qsort_was_given_is_named(compile_snippet, port):
    source = """#include <stdlib.h>
        int compare(const void *a, const void *b) { return **(int **)a - **(int **)b; }
        int main(void) {
            static int number;
            int **items = malloc(2 * sizeof *items);
            items[0] = items[1] = &number;
            qsort(items, 2, WRONG(32, sizeof *items), compare);
        }"""
    patterns = {"": r"an offset of 32 bytes was added .* by qsort in main at snippet\.c:7"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O0")
