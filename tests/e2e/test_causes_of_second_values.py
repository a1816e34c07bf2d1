"""The steps go on to a pointer, a limit or a test that was wrong before the bad value was."""

import pytest
from causes import assert_mistakes_are_named, steps_of

SOURCE = """#include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
    struct Pair { char *key, *value; } *pair;
    char *names[4] = {"x", "x", "x", "x"};
    APART void *dirty(int size) { free(memset(malloc(size), 1, size)); return malloc(size); }
    APART void litter(void) { volatile char junk[256]; memset((char *)junk, 1, sizeof junk); }
    APART int value_of(struct Pair *pair) { return *pair->value == 'x' ? 0 : (abort(), 1); }
    APART int address(struct Pair *volatile pair) {
        return value_of((void *)WRONG(&pair, pair));
    }
    APART int limit(void) {
        volatile int count WRONG(, = 4);
        int sum = 0;
        char **copy = memcpy(malloc(sizeof names), names, sizeof names);
        for (int i = 0; i < count; i++)
            sum += *copy[i] - 'x';
        return sum;
    }
    APART int inner(void) {
        struct Pair *pairs = dirty(20 * sizeof *pairs);
        pairs[8].value = "x";
        return value_of(&pairs[WRONG(9, 8)]);
    }
    APART void name(struct Pair *pair) {
        pair->key = getenv("UNSET");
        if (WRONG(, !) pair->key)
            pair->key = "x";
    }
    APART void release(int users) {
        if (WRONG(, !) users)
            free(pair);
        litter();
    }
    APART int refuse(const char *reason) { names[0] = (char *)reason; return 0; }
    APART int parse(int depth) {
        if (depth > WRONG(1, 9))
            return refuse("too deep");
        return 1;
    }
    int main(int argc, char **argv) {
        pair = malloc(sizeof *pair);
        pair->value = "x";
        switch (*argv[1]) {
        case 'a': return litter(), address(pair);
        case 'l': return litter(), limit();
        case 'i': return inner();
        case 't': return name(pair), *pair->key - 'x';
        case 'g': return release(1), value_of(pair);
        case 'h': if (!parse(2)) abort();
        }
    }"""


@pytest.mark.parametrize("port", ["arm64", "armhf"])
def test_what_was_wrong_first_is_named(compile_snippet, port):
    patterns = {
        "address": "the pointer began as an address that was taken in address at snippet.c:11",
        "limit": r"its limit was itself bad:\n(.*\n)*count is declared at snippet.c:14",
        "inner": "the read's pointer, .* into that block, was passed by inner at snippet.c:24",
        "tested": "although a test in name at snippet.c:28 had found it null",
        "guard": "its freeing was decided by a test in release at snippet.c:32",
        "helper": "parse chose that by a test at snippet.c:38",
    }
    assert_mistakes_are_named(compile_snippet, SOURCE, patterns, port, "-O0")


def test_a_distance_between_pointers_has_not_lost_its_upper_half(compile_snippet):
    source = """#include <stdlib.h>
        int main(int argc, char **argv) {
            char *start = malloc(200), *end = start + 100;
            int length = end - start;
            return *(char *)(long)length;
        }"""
    steps = steps_of(compile_snippet("arm64", source, "-O0"))
    assert "from the distance to a pointer" in steps and "upper half" not in steps


def test_a_counter_in_memory_is_not_said_to_come_from_a_register(compile_snippet):
    source = """int count;
        int main(void) {
            for (int i = 0; i < 9; i++) count++;
            return *(char *)(long)count;
        }"""
    assert "nothing else had written count" in steps_of(compile_snippet("armhf", source, "-O0"))
