"""Functions that were left, or entered again, in a way that the language does not allow."""

import re

import pytest
from causes import assert_mistakes_are_named, steps_of
from harness import faultline, rom

levels = pytest.mark.parametrize("level", ["-O0", "-O2"])


@levels
def test_a_longjmp_with_nowhere_to_go_is_named(compile_snippet, port, level):
    source = """#include <setjmp.h>
        #include <string.h>
        #define APART __attribute__((noipa))
        static jmp_buf on_error;
        APART int fail(void) { volatile char text[300]; memset((char *)text, 8, sizeof text);
            longjmp(on_error, 1); }
        APART int guard(const char **name, int inside) { const char **volatile kept = name;
            if (setjmp(on_error)) return **kept;
            return inside ? fail() : -1; }
        int main(int argc, char **argv) {
            const char *name = "";
            if (*argv[1] == 'n' && WRONG(1, 0)) return fail();
            return guard(&name, WRONG(0, 1)) ? fail() + 1 : 0;
        }"""
    patterns = {
        "never": "^fail called longjmp before any setjmp\n.* filled `on_error`",
        "returned": r"^fail called longjmp into guard, which had already returned\n.*\n.*\.c:8",
    }
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level)


def test_a_sound_longjmp_before_a_crash_is_not_blamed(compile_snippet, port):
    source = """#include <setjmp.h>
        static jmp_buf on_error; int *volatile nowhere;
        int main(void) { if (setjmp(on_error)) return *nowhere; longjmp(on_error, 1); }"""
    assert "longjmp" not in steps_of(compile_snippet(port, source))


def test_a_buffer_of_setjmp_may_be_saved_and_copied_back(compile_snippet, port):
    source = """#include <setjmp.h>
        #include <string.h>
        static jmp_buf on_error, saved; void (*volatile handler)(void);
        int main(void) {
            if (setjmp(on_error)) return handler(), 1;
            memcpy(saved, on_error, sizeof saved);
            if (!setjmp(on_error)) memcpy(on_error, saved, sizeof saved);
            longjmp(on_error, 1);
        }"""
    steps = steps_of(compile_snippet(port, source, "-O0"))
    assert "handler" in steps and "longjmp" not in steps


@levels
def test_the_null_that_stands_for_a_returned_local_is_named(compile_snippet, port, level):
    source = """#define APART __attribute__((noipa))
        APART int *number(void) { WRONG(auto, static) int value = 0;
            return &value;
        }
        APART char *text(void) { WRONG(auto, static) char letters[4] = "";
            return letters;
        }
        int main(int argc, char **argv) { return *argv[1] == 'n' ? *number() : *text(); }"""
    patterns = {
        "number": "(?s)^number returned the address of its local variable `value`.*snippet.c:3",
        "text": "(?s)^text returned the address of its local variable `letters`.*snippet.c:6",
    }
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level)


def test_a_result_that_was_never_returned_is_named(compile_snippet, port):
    source = """int table[2], limit = WRONG(2, 9);
        int *find(long id) {
            if (id < limit)
                return &table[id % 2];
        }
        int main(int argc, char **argv) { return *find(argc + 5); }"""
    pattern = "^find ended without returning a value\n.*snippet.c:5 .* main at snippet.c:6"
    assert_mistakes_are_named(compile_snippet, source, {"any": pattern}, port, "-O0")


@levels
def test_a_cpp_function_without_a_return_is_named(compile_snippet, port, level):
    source = """#include <cstdio>
        #include <cstring>
        struct Name { const char *text; long spare[4]; ~Name() {} };
        __attribute__((noipa)) void smear() { volatile long junk[40]; for (auto &j : junk) j = 8; }
        __attribute__((noipa)) Name label(int id) {
            printf("%d", id);
            END
        }
        __attribute__((noipa)) int show() { Name name = label(1); return strlen(name.text); }
        int main() { smear(); return show(); }"""

    def build(end):
        return compile_snippet(port, source.replace("END", end), level, "-w", name="snippet.cpp")

    assert re.match(r"label\(int\) ended without returning a value\n", steps_of(build("")))
    faultline(build('return Name{""};')).assert_clean()
    meant = faultline(build("__builtin_trap();"), report=True).report["findings"][-1]
    assert "deliberate trap" in meant["message"] and not meant.get("origin")


@levels
def test_a_comparison_function_is_seen_through_qsort(compile_snippet, level):
    source = """#include <stdlib.h>
        #include <string.h>
        typedef struct { long level; const char *name; } Entry;
        static int by_name(const void *a, const void *b) { const Entry *x = a, *y = b;
            return strcmp(x->name, y->name); }
        int main(void) {
            Entry one = {1, "a"}, two = {2, "b"}, *all[3] = {&one, &two, NULL};
            qsort(all, 2, sizeof *all, by_name);
        }"""
    steps = steps_of(compile_snippet("arm64", source, level))
    assert steps.startswith("by_name used a pointer to `all`") and "snippet.c:8" in steps
    assert "msort" not in steps


def test_a_return_in_a_macro_or_on_several_lines_counts(compile_snippet):
    source = """#define GIVE(x) return (int *)(x)
        int *hidden(long id) {
            if (id) GIVE(id);
        }
        int *spread(long id) {
            return
                (int *)(id
                    + 1);
        }
        int main(int argc, char **argv) { return *(*argv[1] == 'h' ? hidden : spread)(argc); }"""
    program = compile_snippet("arm64", source, "-O0")
    for case in ["hidden", "spread"]:
        assert "without" not in steps_of(program, case)


def test_an_exception_is_followed_to_its_test_and_its_destructor(compile_snippet, port):
    source = """#include <cstdlib>
        #include <vector>
        void flush(int room) { if (!room) throw room; }
        struct File { int room; ~File() { flush(room); } };
        void save(int room) { File file{room}; }
        int main(int, char **argv) {
            if (*argv[1] == 'd') save(atoi(argv[2]));
            else std::vector<int> cells(atoi(argv[2]));
        }"""
    program = compile_snippet(port, source, "-O0", name="snippet.cpp")
    assert "not caught within the destructor File::~File()" in steps_of(program, "destructor", "0")
    assert 'atoi("-1")' in steps_of(program, "vector", "-1")
    for case in ["destructor", "vector"]:
        faultline(program, case, "1").assert_clean()


def test_an_int_in_a_dead_frame_is_not_taken_for_a_cut_pointer(compile_snippet):
    source = """char text[4];
        struct List { unsigned count; long spare[4]; } *list;
        void start(void) { WRONG(auto, static) struct List local = {1}; list = &local; }
        void work(void) { char *volatile all[8]; for (int i = 0; i < 8; i++) all[i] = (char *)all; }
        int main(void) { start(); work(); return text[list->count]; }"""
    pattern = "^main read list->count, which lies in `local` .* after its function had returned"
    assert_mistakes_are_named(compile_snippet, source, {"any": pattern}, "arm64", "-O0")


def test_the_store_that_damaged_a_jump_buffer_is_named(compile_snippet, port):
    source = """#include <setjmp.h>
        #include <stdlib.h>
        #include <string.h>
        int main(void) {
            char *text = malloc(WRONG(16, 200)); jmp_buf *on_error = malloc(sizeof *on_error);
            if (setjmp(*on_error)) return 0;
            memset(text, 'x', 200);
            longjmp(*on_error, 1);
        }"""
    pattern = "(?s)^memset in main overran a heap block of 16 bytes, and overwrote the buffer of"
    assert_mistakes_are_named(compile_snippet, source, {"any": pattern}, port, "-O0")


def test_main_has_variables_on_the_3ds_although_nothing_calls_it():
    program = rom("3ds", "locals_of_main")
    assert steps_of(program, "overrun").startswith("memset in main overran `line` (16 bytes)")
    assert re.search("(?s)never written.*later is declared at", steps_of(program, "unset"))
    for case in ["overrun", "unset"]:
        faultline(program, case, "good").assert_clean()


@pytest.mark.parametrize("port", ["armel", "armhf", "arm64"])
def test_a_test_whose_result_is_first_made_a_bool_is_followed(compile_snippet, port):
    source = """#include <stdexcept>
    struct Value { long kind; long type() const { return kind; } };
    int size_of(const Value &value) {
        if (!(value.type() == 0 || value.type() == 7))
            throw std::logic_error("not an object");
        return 0;
    }
    int main(int argc, char **) {
        Value value{argc > 1 ? 7 : 1000000000};
        return argc < 9 ? size_of(value) : 1;
    }"""
    program = compile_snippet(port, source, "-O0", name="snippet.cpp")
    steps = steps_of(program)
    assert re.search(r"size_of.* by a test at snippet.cpp:4, of the value 0x3b9aca00", steps), steps
    assert "began as the constant 0x3b9aca00 in main" in steps, steps
    faultline(program, "correct").assert_clean()
