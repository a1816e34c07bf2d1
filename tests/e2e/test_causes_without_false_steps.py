"""Code that only looks like a mistake, a loop's test or a size gets no step that says it is one."""

import re

import pytest
from causes import assert_mistakes_are_named, mark_in, steps_of

levels = pytest.mark.parametrize("level", ["-O0", "-O2"])

HEAD = """#include <fcntl.h>
    #include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
    volatile int calls;
    char *volatile nothing;
"""


@pytest.mark.parametrize(
    "statement, is_named",
    [
        ("for (start = text, p = start + 1; p > start; p--) calls++;", False),
        ("for (p = start + 1; calls < 2; p--) calls++;", True),
        ("keep();", False),
        ("calls = keep();", True),
    ],
)
def test_a_variable_is_unset_only_if_its_value_was_taken(compile_snippet, statement, is_named):
    source = f"""{HEAD}
        APART int keep(void) {{
            int result;
            calls++;
            return result;
        }}
        APART void scan(char *text) {{
            char *start, *p;
            {statement}
            calls++;
        }}
        int main(int argc, char **argv) {{
            scan(argv[0]);
            return *nothing;
        }}"""
    steps = steps_of(compile_snippet("arm64", source, "-O0", "-w"))
    assert bool(re.search("earlier, .* given no value", steps)) == is_named, steps


@levels
def test_a_flag_is_not_taken_for_a_pools_size(compile_snippet, port, level):
    source = f"""{HEAD}
        static char *top;
        APART void *take(void *pool, int shared, void *hint, int zeroed, size_t size) {{
            char *piece = top;
            top += size;
            return piece;
        }}
        APART void fill(char *p, int n) {{ while (n--) *(volatile char *)p++ = 1; }}
        int main(void) {{
            top = malloc(4096);
            for (int i = 1; i < 6; i++)
                take(0, 0, 0, 1, 8 * i);
            char *text = take(0, 0, 0, 1, 16), **name = take(0, 0, 0, 1, 24);
            *name = "";
            fill(text, WRONG(24, 16));
            return **name;
        }}"""
    patterns = {"overrun": "fill overran a block of 16 bytes from take"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level)


@pytest.mark.parametrize("rounds, is_named", [(0, True), (100_000, False)])
def test_an_abort_names_only_a_file_that_was_just_missed(compile_snippet, rounds, is_named):
    source = f"""{HEAD}
        int main(void) {{
            open("no-such-file", O_RDONLY);
            for (int i = 0; i <= {rounds}; i++)
                calls++;
            if (calls)
                abort();
        }}"""
    assert ("no-such-file" in steps_of(compile_snippet("arm64", source))) == is_named


def test_a_choice_within_a_loop_is_not_its_test(compile_snippet):
    source = f"""{HEAD}
        int main(int argc, char **argv) {{
            char **names = calloc(4, sizeof *names);
            names[0] = names[1] = "";
            for (int i = 0; i < WRONG(3, 2); i++) {{ /* loop */
                if (i <= argc + 1)
                    calls += *names[i];
                if (calls)
                    return 1;
            }}
        }}"""
    patterns = {"far": "the loop that repeats .* tested in main at " + mark_in(source, "loop")}
    assert_mistakes_are_named(compile_snippet, source, patterns, "arm64", "-O0")


def test_a_block_that_a_null_variable_should_have_taken_is_named(compile_snippet, port):
    source = f"""{HEAD}
        struct {{ void *(*allocate)(size_t); }} hooks = {{malloc}};
        int main(void) {{
            int *number = NULL;
            WRONG(, number =) hooks.allocate(sizeof *number); /* call */
            calls++;
            return *number = 0;
        }}"""
    patterns = {"dropped": "no use of the result of a call at " + mark_in(source, "call")}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O0")


def test_the_first_index_into_a_null_string_is_not_the_null(compile_snippet, port):
    source = f"""{HEAD}
        struct Text {{ int length; char *bytes; }};
        int main(int argc, char **argv) {{
            struct Text *text = malloc(sizeof *text);
            text->bytes = WRONG(NULL, ""); /* set */
            char *bytes = text->bytes;
            int i = 0;
            if (*argv[1] == 'm')
                return text->bytes[i];
            return bytes[i];
        }}"""
    pattern = "began as the constant null in main at " + mark_in(source, "set")
    patterns = {"member": pattern, "variable": pattern}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O0")


def test_a_minus_one_that_was_kept_leads_to_the_test_that_kept_it(compile_snippet, port):
    source = f"""{HEAD}
        APART void check(int count) {{ if (count < 0) abort(); }}
        int main(int argc, char **argv) {{
            int count = -1;
            if (argc WRONG(<, >=) 2) /* test */
                count = 1;
            check(count);
        }}"""
    patterns = {"kept": f"by a test at {mark_in(source, 'test')}, main had skipped"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O0")


def test_a_dropped_block_is_named_with_the_variable_that_lacks_it(compile_snippet):
    source = f"""{HEAD}
        static void *allocate(size_t size) {{
            void *block;
            TARGET malloc(size); /* call */
            return block;
        }}
        APART void start(void) {{ calls = !allocate(8); }}
        int main(void) {{
            start();
            for (int i = 0; i < 10000; i++)
                calls++;
            return *nothing;
        }}"""
    pattern = "no use of the result of a call at " + mark_in(source, "call")
    for target in ["", "block ="]:
        steps = steps_of(compile_snippet("arm64", source.replace("TARGET", target), "-O2", "-w"))
        assert bool(re.search(pattern, steps)) == (not target), steps
        assert ("had used block" in steps) == (not target), steps
