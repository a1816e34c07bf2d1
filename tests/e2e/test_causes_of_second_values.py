"""The steps go on to a pointer, a limit or a test that was wrong before the bad value was."""

import pytest
from causes import assert_mistakes_are_named, steps_of
from harness import faultline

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
        "address": "(taken in|passed to value_of by) address at snippet.c:11",
        "limit": r"its limit was itself bad:\n(.*\n)*count is declared at snippet.c:14",
        "inner": "the read's pointer, .* into that block, was passed by inner at snippet.c:24",
        "tested": "although a test in name at snippet.c:28 had found it null",
        "guard": "that call to free was decided by a test in release at snippet.c:32",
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
    assert "as the difference of two pointers" in steps and "upper half" not in steps


def test_a_counter_in_memory_is_not_said_to_come_from_a_register(compile_snippet):
    source = """int count;
        int main(void) {
            for (int i = 0; i < 9; i++) count++;
            return *(char *)(long)count;
        }"""
    assert "nothing else had written count" in steps_of(compile_snippet("armhf", source, "-O0"))


LIFETIMES = """#include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
    struct Item { int users; long pad; char *name; } *item;
    char **table, pool[64];
    int length, room;
    APART void hold(struct Item *item) { item->users++; }
    APART void lower(struct Item *item) { if (--item->users == 0) free(item); }
    APART int counted(void) {
        hold(item);
        WRONG(lower(item), hold(item));
        lower(item);
        return *(char *)item->pad - 'x';
    }
    APART int shrunk(int size) {
        table = malloc(64);
        table[0] = "x";
        table = realloc(table, size) ?: table;
        return *table[0] - 'x';
    }
    APART int grown(void) {
        if (length WRONG(>, >=) room)
            table = malloc(64);
        table[length++] = "x";
        return 0;
    }
    APART int moved(void) {
        free(memset(malloc(200), 1, 200));
        char **names = malloc(200);
        WRONG(, names[9] = "x";)
        void *after = malloc(4000);
        names = realloc(names, 400000);
        return *names[9] - 'x';
    }
    APART char *pool_alloc(void) { return pool; }
    APART int pooled(void) {
        char *volatile text;
        WRONG(, text =) pool_alloc();
        length = room = 1;
        return *text;
    }
    APART void find(int key, char **result) {
        if (key == WRONG(1, 2)) *result = "x";
        else *result = NULL;
    }
    APART void litter(void) { volatile char junk[256]; memset((char *)junk, 1, sizeof junk); }
    int main(int argc, char **argv) {
        char *found;
        item = calloc(1, sizeof *item);
        item->users = 1, item->pad = (long)"x";
        switch (*argv[1]) {
        case 'c': return counted();
        case 's': return shrunk(WRONG(0, 8));
        case 'g': return grown();
        case 'm': return moved();
        case 'p': return litter(), pooled();
        case 'f': return find(2, &found), *found - 'x';
        }
    }"""


@pytest.mark.parametrize("port", ["arm64", "armel"])
def test_why_memory_was_freed_or_never_set_is_named(compile_snippet, port):
    patterns = {
        "counted": r"item->users had gone from 1 to 0 .*\n.* 2 to 1 .* counted at snippet.c:11",
        "shrunk": r"freed it because it was given a size of 0\n(.*\n)*.* main at snippet.c:53",
        "grown": "by a test at snippet.c:22, grown had skipped the store to table at snippet.c:23",
        "moved": r"^moved used names\[9\], which was never written",
        "pooled": "no use of the result of a call at snippet.c:38: a pointer from pool_alloc",
        "find": "find chose that by a test at snippet.c:43",
    }
    assert_mistakes_are_named(compile_snippet, LIFETIMES, patterns, port, "-O0")


def test_a_pointer_to_just_before_an_array_does_not_overrun_its_neighbour(compile_snippet):
    source = """struct Cell { long type, number, *value; };
        struct Cell below[4] = {1}, stack[4] = {1}, *top = 0;
        int main(void) {
            top = stack - 1;
            top += 2;
            return *top->value;
        }"""
    steps = steps_of(compile_snippet("arm64", source, "-O0", "-fno-toplevel-reorder"))
    assert "stack[1].value" in steps and "below" not in steps


def test_a_double_free_names_the_library_function_that_made_it(compile_snippet):
    source = """#include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            FILE *file = fopen("/dev/null", "r");
            if (argc == 1) fclose(file);
            return fclose(file);
        }"""
    program = compile_snippet("arm64", source, "-O0")
    assert steps_of(program).startswith("double free: fclose in main passed free")
    faultline(program, "good").assert_clean()


def test_part_of_a_pointer_is_not_taken_for_the_pointer(compile_snippet):
    source = """#include <stdlib.h>
        int main(void) {
            char **pair = calloc(2, sizeof *pair);
            pair[1] = malloc(8);
            return **(char **)((char *)pair + 2);
        }"""
    steps = steps_of(compile_snippet("armhf", source, "-O0"))
    assert "changed in part at snippet.c:4" in steps
    assert "upper half" not in steps and "past the end" not in steps
