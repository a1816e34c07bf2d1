"""The steps lead to the line of a common mistake, and blame nothing that is innocent."""

import re

import pytest
from causes import assert_mistakes_are_named, steps_of
from harness import faultline


def test_a_copy_is_blamed_for_leaving_its_source_and_not_its_destination(compile_snippet):
    source = """
        #include <stdlib.h>
        #include <string.h>
        int main(void) {
            char *from = calloc(1, 40), *to = malloc(2000);
            volatile long distance = 1L << 30;
            return *(char *)memmove(to, from + distance, distance >> 24);
        }"""
    assert "past the end of a heap block of 40 bytes" in steps_of(
        compile_snippet("arm64", source, "-fno-builtin"), kind="unmapped-read"
    )


def test_cpp_crashes_are_followed_through_the_library(compile_snippet):
    source = """
        #include <cstdio>
        #include <cstdlib>
        #include <memory>
        #include <vector>
        int main(int, char **argv) {
            auto first = std::make_unique<int>(1);
            auto second = std::move(first);
            if (*argv[1] == 'm') return *first;
            if (*argv[1] == 'i') return std::vector<int>(3).at(atoi(argv[2]));
            if (!fopen("prices.txt", "r")) throw 1;
        }"""
    program = compile_snippet("arm64", source, "-O0", name="snippet.cpp")
    moved = steps_of(program, "moved", kind="unmapped-read")
    assert re.search(r"read from first .*\nwhich std::unique_ptr.* stored at snippet.cpp:8", moved)
    index = steps_of(program, "index", "12", kind="abort")
    assert "of the value 12" in index and 'atoi("12")' in index
    assert 'fopen("prices.txt", "r")' in steps_of(program, "throw", kind="abort")


def test_cpp_objects_that_are_gone_or_not_yet_built_are_named(compile_snippet):
    source = """
        #include <vector>
        struct Shape { Shape(bool early) { if (early) show(); }
                       void show() { sides(); } virtual int sides() = 0; };
        struct Dot : Shape { using Shape::Shape; int sides() override { return 0; } };
        int main(int, char **argv) {
            std::vector<Shape *> shapes{new Dot(*argv[1] == 'e')};
            Shape *&first = shapes[0];
            for (int i = 0; *argv[1] == 'g' && i < 9; i++) shapes.push_back(new Dot(false));
            return first->sides();
        }"""
    program = compile_snippet("armhf", source, "-O0", "-u__cxa_pure_virtual", name="snippet.cpp")
    assert "vtable pointer was last set by Shape::Shape" in steps_of(program, "early", kind="abort")
    grown = steps_of(program, "grown")
    assert "had been freed" in grown and "in main at snippet.cpp:9" in grown
    faultline(program, "fine").assert_clean()
    # Unless something else needs it, a static program has a null for a pure virtual function.
    program = compile_snippet("armhf", source, "-O0", name="snippet.cpp")
    assert re.search(r"Shape::Shape\(bool\).* at snippet.cpp:3", steps_of(program, "early"))


MISTAKES = """#include <assert.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    #define APART __attribute__((noipa))
    struct Item { long key; int *count; union { short small; int *large; } as; } *kept;
    int one = 1, *counts[3] = {&one}, used = 1, good;
    void leave(int number) { _exit(3); }
    void decline(int number) { signal(number, SIG_DFL); }
    APART int *find(struct Item *item, long key) {
        if (item->key != key) return 0;
        return &one;
    }
    APART int read_it(int *count) { return *count - 1; }
    APART void forget(void) { free(kept); }
    int main(int argc, char **argv) {
        good = argc > 2;
        char *volatile junk = memset(malloc(sizeof *kept), 'z', sizeof *kept), bug = *argv[1];
        free(junk);
        kept = malloc(sizeof *kept);
        memset(kept, 0, bug == 'p' && !good ? sizeof kept : sizeof *kept);
        kept->key = 7;
        if (bug == 'p') return kept->as.large ? read_it(kept->as.large) : 0;
        if (bug == 'x' || bug == 'd') signal(SIGSEGV, bug == 'x' ? leave : decline);
        if (bug == 'l')
            for (int i = 0; i < used + !good; i++)
                if (read_it(counts[i])) return 1;
        kept->count = &one;
        if (bug == 'f' && !good) forget();
        if (bug == 'f') return read_it((junk = memset(malloc(sizeof *kept), 0, 16), kept->count));
        return read_it(find(kept, good ? 7 : 8));
    }"""


@pytest.mark.parametrize("port, level", [("arm64", "-O2"), ("armhf", "-O0")])
def test_common_mistakes_are_followed(compile_snippet, port, level):
    program = compile_snippet(port, MISTAKES, level, "-fno-builtin")
    refused = r"find chose that by a test (.*\n)*.*item->key in find at snippet.c:12"
    for bug, pattern in {
        "refused": refused,
        "x: its handler exits": refused,
        "declined by its handler": refused,
        "partly cleared": r"kept->as.large.*\n(.*\n)*the first store .* memset.* at snippet.c:22",
        "loop": r"counts\[1\].*\n(.*\n)*.* in main at snippet.c:27",
        "freed": "kept still pointed to it, as stored by main at snippet.c:21",
    }.items():
        steps = steps_of(program, bug)
        assert re.search(pattern, steps), steps
        faultline(program, bug, "good").assert_clean()


SLIPS = """#include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
    struct List { int length, *items; char *name; struct List *next; } *list;
    struct Pad { int used; long cells[WRONG(2, 40)]; };
    APART void *grow(void *old, int size) { void *new = realloc(old, size); return new; }
    APART int dropped(struct List *list) {
        WRONG(, list->items =) grow(list->items, 64);
        list->items[list->length++] = 1;
        return 0;
    }
    APART int assigned(char *name) {
        if (WRONG(name = NULL, name == NULL)) return 0;
        return strlen(name) > 9;
    }
    APART int joined(struct List *list) {
        while (list->next != NULL WRONG(||, &&)
               list->next->length > 3) list = list->next;
        return 0;
    }
    APART int swapped(char **from) {
        char **to = malloc(sizeof *to);
        memcpy(WRONG(from, to), WRONG(to, from), sizeof *to);
        return **to != 'x';
    }
    APART void fill(struct Pad *pad) { for (int i = 0; i < 40; i++) pad->cells[i] = 1; }
    APART int small(void) { struct Pad pad; fill(&pad); return 0; }
    APART int narrow(char **names) {
        WRONG(signed char, int) index = 200;
        return names[index] && *names[index];
    }
    APART void mark(short *at, int index) { at[index] -= 16; }
    APART void framed(void) {
        short few[2];
        mark(few, WRONG(2, 0));
    }
    APART void outer(void) { volatile int room[8] = {0}; framed(); }
    int main(int argc, char **argv) {
        char *name = "x";
        list = calloc(1, sizeof *list);
        switch (*argv[1]) {
        case 'd': return dropped(list);
        case 'a': return assigned(name);
        case 'j': return joined(list);
        case 'c': return swapped(&name);
        case 's': return small();
        case 'n': return memset(malloc(2000), 1, 2000), narrow(calloc(256, sizeof name));
        case 'f': outer();
        }
    }"""


@pytest.mark.parametrize("port, level", [("arm64", "-O2"), ("armel", "-O0")])
def test_slips_that_leave_little_trace_are_named(compile_snippet, port, level):
    patterns = {
        "dropped": "dropped had made no use of the result of a call at snippet.c:8",
        "joined": "a test in joined at snippet.c:17",
        "copied the wrong way": "already been copied, unwritten, by memcpy.* at snippet.c:23",
        "small": "its last array, `cells` .* is declared at snippet.c:5",
    }
    if level == "-O2":
        patterns["assigned"] = "null in assigned at snippet.c:13"
    else:
        patterns["narrow"] = "index has only 8 bits, as declared at snippet.c:29"
        patterns["frame"] = "mark overran `few` .* the saved frame pointer of framed"
    assert_mistakes_are_named(compile_snippet, SLIPS, patterns, port, level)


def test_a_zero_that_is_not_the_bad_pointer_is_not_blamed(compile_snippet):
    source = """#include <stdlib.h>
        struct Link { struct Link *next; int mark; } last;
        static void mark(struct Link *link, char *label) {
            if (!link->next) link->next->mark = label != NULL;
        }
        __attribute__((noipa)) int same(char *one, char *other) {
            for (long i = 0;; i++) if (!one[i] || one[i] != other[i]) return i;
        }
        int main(int argc, char **argv) {
            char *label = NULL;
            if (argc > 1) return same((char *)atol(argv[1]), "x");
            mark(&last, label);
        }"""
    program = compile_snippet("arm64", source)
    assert '("1198"' in steps_of(program, "1198")
    assert "label" not in steps_of(program)


def test_a_skipped_store_is_named(compile_snippet):
    source = """#include <stdlib.h>
        struct List { int length, room, *items; };
        __attribute__((noipa)) void add(struct List *list, int slack) {
            if (list->length + slack > list->room)
                list->items = realloc(list->items, (list->room += 8) * sizeof(int));
            list->items[list->length++] = 1;
        }
        int main(int argc, char **argv) { add(calloc(1, sizeof(struct List)), argc > 1); }"""
    program = compile_snippet("armhf", source)
    assert re.search("snippet.c:4, add had skipped the store to .*snippet.c:5", steps_of(program))
    faultline(program, "good").assert_clean()


def test_a_null_is_called_tested_only_if_it_was(compile_snippet):
    source = """#include <string.h>
        int main(int argc, char **argv) {
            struct { int *items[40], count; } list;
            memset(&list, 0, sizeof list);
            if (*argv[1] == 'c' && list.count >= 0) return *list.items[0];
            if (!list.items[1])
                return *list.items[1];
        }"""
    program = compile_snippet("arm64", source, "-O0", "-fno-builtin")
    assert "test in main at snippet.c:6 had found it null" in steps_of(program, "item")
    assert "had found it null" not in steps_of(program, "count")


def test_damage_that_the_allocator_has_passed_on_is_followed(compile_snippet):
    source = """#include <stdlib.h>
        #include <string.h>
        int main(int argc, char **argv) {
            const char *name = "twenty-four letters long";
            size_t size = strlen(name) + (argc > 1);
            strcpy(malloc(size), name);
            for (int i = 0; i < 1000; i++) malloc(200);
        }"""
    program = compile_snippet("arm64", source, "-O0", "-fno-builtin")
    steps = steps_of(program, kind="abort")
    assert "strcpy in main overran a heap block of 24 bytes" in steps
    assert "its size came from a value that was set in main at snippet.c:5" in steps
    faultline(program, "good").assert_clean()


def test_bad_lengths_are_followed(compile_snippet):
    source = """#include <fcntl.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            char *line = malloc(800), **words = calloc(100, sizeof *words);
            int length = strlen(argv[1]) - (argc > 2 ? 0 : 1000);
            words[0] = line;
            if (*argv[1] == 'c') return !memset(line, 1, length);
            read(open("/dev/zero", O_RDONLY), line, argc > 2 ? 800 : 824);
            return *words[0];
        }"""
    program = compile_snippet("arm64", source, "-O0", "-fno-builtin")
    cleared = steps_of(program, "clear")
    assert cleared.startswith("main passed memset a length of -995") and "snippet.c:7" in cleared
    assert steps_of(program, "read").startswith("read in main overran a heap block of 800 bytes")
    for bug in ("clear", "read"):
        faultline(program, bug, "good").assert_clean()


def test_a_count_that_starts_from_calloc_is_not_called_unwritten(compile_snippet):
    source = """
        #include <assert.h>
        #include <stdlib.h>
        int main(void) {
            int *count = calloc(1, sizeof *count);
            for (int i = 0; i < 3; i++) ++*count;
            assert(*count == 4);
        }"""
    steps = steps_of(compile_snippet("armhf", source, "-O0"), kind="abort")
    assert "of the value 3" in steps and "never" not in steps


def test_a_string_function_may_read_ahead(compile_snippet):
    source = """
        #include <assert.h>
        #include <string.h>
        int main(void) {
            char *one = strdup("twenty-nine letters of a name"), *two = strdup(one);
            assert(strcmp(one, two));
        }"""
    steps = steps_of(compile_snippet("arm64", source, "-fno-builtin"), kind="abort")
    assert "which returned 0" in steps and "past the end" not in steps


def test_a_c_name_that_looks_mangled_is_left_alone(compile_snippet):
    source = "int _Zgetc(int *p) { return *p; } int main(void) { return _Zgetc(0); }"
    program = compile_snippet("armhf", source, "-O0")
    assert "from null in _Zgetc\n" in steps_of(program, kind="unmapped-read")
