"""Where the compiler has merged or moved code, a step names the line that ran, or no line."""

import re

import pytest
from causes import assert_mistakes_are_named, mark_in, steps_of
from harness import TRIPLETS, execute, faultline, functions

HEAD = """#include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/stat.h>
    #define APART __attribute__((noipa))
    volatile int calls;
"""


def own_place(program, *arguments):
    """The innermost row of the crash's backtrace that has a line of the snippet's."""
    rows = faultline(program, *arguments, report=True).report["findings"][-1]["backtrace"]
    row = next(row for row in rows if (row["file"] or "").endswith("snippet.c"))
    return f"{row['function']} at snippet.c:{row['line']}"


def test_each_half_of_a_joined_store_has_its_own_line(compile_snippet, port):
    source = f"""{HEAD}
        struct Pair {{ char *left, *right; }} pair;
        char *first, *second;
        APART void set(struct Pair *pair, char *left, char *right) {{
            pair->left = left; /* left */
            pair->right = right; /* right */
        }}
        APART void keep(char *one, char *two) {{
            first = one; /* first */
            second = two; /* second */
        }}
        APART int use(struct Pair *pair, char kind) {{
            if (kind == 'l')
                return *pair->left;
            return kind == 'r' && *pair->right;
        }}
        int main(int argc, char **argv) {{
            set(&pair, WRONG(NULL, ""), WRONG(NULL, ""));
            keep(WRONG(NULL, ""), WRONG(NULL, ""));
            if (*argv[1] == 'f')
                return *first;
            return *argv[1] == 's' ? *second : use(&pair, *argv[1]);
        }}"""
    names = ["left", "right", "first", "second"]
    patterns = {name: f"stored at {mark_in(source, name)}" for name in names}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O2")


def test_a_shared_zero_begins_at_the_line_that_stores_it(compile_snippet, port):
    source = f"""{HEAD}
        struct Track {{ int length; char pad[60]; char *title; }} track;
        APART void clear(struct Track *track) {{
            track->length = 0;
            track->title = NULL; /* title */
        }}
        APART int initial(struct Track *track) {{ return *track->title; }}
        int main(void) {{
            WRONG(clear(&track), track.title = "");
            return initial(&track);
        }}"""
    patterns = {"null": f"began as the constant null in clear at {mark_in(source, 'title')}"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O2")


@pytest.mark.parametrize("which", ["first", "second"])
def test_a_merged_abort_is_placed_at_the_one_that_ran(compile_snippet, port, which):
    source = f"""{HEAD}
        APART void check(int one, int two) {{
            if (one)
                abort(); /* first */
            calls++;
            if (two)
                abort(); /* second */
        }}
        int main(int argc, char **argv) {{ check(*argv[1] == 'f', *argv[1] == 's'); }}"""
    program = compile_snippet(port, source, "-O2")
    assert re.fullmatch("check at " + mark_in(source, which), own_place(program, which))
    faultline(program, "neither").assert_clean()


def test_a_merged_return_is_named_by_its_own_line(compile_snippet, port):
    source = f"""{HEAD}
        APART int parse(char *text) {{
            if (text[0] == 'e')
                return -1; /* early */
            calls++;
            if (text[0] == 'l')
                return -1; /* late */
            return calls++;
        }}
        int main(int argc, char **argv) {{
            if (parse(WRONG(argv[1], "")) < 0)
                abort();
        }}"""
    patterns = {name: f"that parse gave at {mark_in(source, name)}" for name in ["early", "late"]}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O2")


def test_functions_that_left_by_a_jump_are_named(compile_snippet, port):
    source = f"""{HEAD}
        APART char *make(int size) {{
            char *block = malloc(size);
            calls++;
            return block;
        }}
        APART char *make_small(void) {{ return make(8); }}
        APART void release(char *block) {{ free(block); }} /* free */
        int main(void) {{
            char *block = make_small();
            release(block);
            WRONG(release(block), 0);
            return !calls;
        }}"""
    patterns = {"twice": r"in make at \S+, called through make_small from main"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O2")
    program = compile_snippet(port, source, "-O2", "-DWRONG(wrong,right)=wrong")
    assert re.fullmatch("release at " + mark_in(source, "free"), own_place(program))
    backtrace = faultline(program, report=True).finding("abort")["backtrace"]
    assert "release main" in " ".join(functions(backtrace))


def test_a_null_argument_does_not_come_from_a_result_that_was_zero(compile_snippet, port):
    source = f"""{HEAD}
        int main(int argc, char **argv) {{
            struct stat status;
            if (fstat(1, &status))
                return 1;
            char *bytes = mmap(NULL, 64, PROT_READ, WRONG(0, MAP_ANONYMOUS) | MAP_PRIVATE, 99, 0);
            return bytes[1];
        }}"""
    patterns = {"mapped": r"(?s)^(?!.*fstat).*came from mmap"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O2")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("length, is_cut", [("end - start", False), ("(long)end", True)])
def test_the_distance_from_a_null_is_no_cut_pointer(compile_snippet, level, length, is_cut):
    source = f"""{HEAD}
        int length;
        APART void measure(char *start, char *end) {{ length = {length}; }}
        APART int last(char *start) {{ return start[length - 1]; }}
        int main(int argc, char **argv) {{
            measure(NULL, argv[0]);
            return last(NULL);
        }}"""
    steps = steps_of(compile_snippet("arm64", source, level))
    assert ("was cut to 32 bits" in steps) == is_cut, steps


def test_a_call_that_failed_behind_a_test_is_not_the_headline(compile_snippet, port):
    source = f"""{HEAD}
        APART char *title_for(char *setting) {{
            if (!setting)
                return WRONG(NULL, "");
            calls++;
            return "";
        }}
        int main(void) {{ return *title_for(getenv("NO_SUCH_SETTING")); }}"""
    patterns = {"null": r"^read of 1 byte from null(?s:.*)came from getenv"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O0")


def test_a_store_after_the_use_was_not_skipped(compile_snippet, port):
    source = f"""{HEAD}
        APART void soil(void) {{ volatile long old[16]; for (int i = 0; i < 16; i++) old[i] = 9; }}
        APART void grow(int rounds) {{
            char *lines WRONG(, = NULL);
            while (rounds--) {{
                switch (rounds) {{
                case 1: calls++; case 2: calls++; case 3: calls++; case 4: calls++; case 5: calls++;
                }}
                if (lines)
                    calls = *lines;
                lines = "";
            }}
        }}
        int main(void) {{ soil(); grow(2); }}"""
    patterns = {"unset": r"(?s)^(?!.*had skipped)grow used lines"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O0")


def test_a_union_is_named_by_the_member_that_the_line_uses(compile_snippet, port):
    source = f"""{HEAD}
        union Value {{ long number; char *text; }};
        APART int initial(union Value *value) {{ return *value->text; }}
        int main(void) {{
            union Value value = {{WRONG(.number = 42, .text = "")}};
            return initial(&value);
        }}"""
    patterns = {"number": "read from value->text in initial"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O0")


@pytest.mark.parametrize("terms, is_read", [(500, True), (5000, False)])
def test_a_file_with_a_huge_statement_is_not_read(compile_snippet, terms, is_read):
    source = f"""{HEAD}
        char *volatile nothing;
        int main(void) {{
            int unset;
            calls = unset;
            calls = {" + ".join(["calls"] * terms)};
            return *nothing;
        }}"""
    steps = steps_of(compile_snippet("arm64", source, "-O0", "-w"))
    assert "read from nothing" in steps and ("earlier, main had used" in steps) == is_read, steps


def test_unmatched_brackets_cost_only_their_own_function(compile_snippet):
    source = f"""{HEAD}
char *volatile nothing;
APART void other(void) {{
#ifdef TWO_LOOPS
    while (calls) {{
#endif
    calls++;
}}
int main(void) {{
    int unset;
    calls = unset; /* use */
    return *nothing;
}}"""
    steps = steps_of(compile_snippet("arm64", source, "-O0", "-w"))
    assert re.search("earlier, main had used unset at " + mark_in(source, "use"), steps), steps


def test_a_member_is_not_named_through_the_pointer_that_the_line_assigns(compile_snippet, port):
    source = f"""{HEAD}
        struct Node {{ struct Node *next; int value; }} last, first = {{WRONG(NULL, &last)}};
        APART int second(struct Node *list) {{
            struct Node *node = list;
            calls = node->value;
            node = first.next;
            return node->value;
        }}
        int main(void) {{ return second(&first); }}"""
    patterns = {"null": r"(?s)^(?!.*node->next).*first\.next"}
    assert_mistakes_are_named(compile_snippet, source, patterns, port, "-O0")


def test_a_case_that_shares_the_end_of_another_has_its_own_line(compile_snippet, port):
    source = f"""{HEAD}
        APART void other(void) {{ calls++; }}
        APART void drop(int kind, char *block) {{
            switch (kind) {{
            case 1:
                free(block); /* first */
                break;
            case 2:
                other();
                free(block); /* second */
                break;
            case 7:
                calls = 3;
            }}
        }}
        int main(void) {{
            char *block = malloc(8);
            drop(1, block);
            drop(2, block);
            return 0;
        }}"""
    steps = steps_of(compile_snippet(port, source, "-O2", "-w"))
    assert re.search("freed by free in drop at " + mark_in(source, "first"), steps), steps
    assert re.search("passed to free by drop at " + mark_in(source, "second"), steps), steps


def test_the_result_of_a_call_is_not_blamed_for_a_cut_argument(compile_snippet):
    source = f"""{HEAD}
        APART int first(char *text) {{ return *text; }}
        int main(void) {{
            char text[8] = "text";
            int result = -1;
            result = first((char *)(unsigned)text);
            calls = result;
            return result;
        }}"""
    steps = steps_of(compile_snippet("arm64", source, "-O2", "-w"))
    assert "cut to 32 bits" in steps and "result has only" not in steps, steps


def test_a_probe_for_a_file_is_not_blamed(compile_snippet):
    source = f"""{HEAD}
        char *volatile nothing;
        int main(void) {{
            struct stat status;
            calls = stat("absent.txt", &status);
            return *nothing;
        }}"""
    steps = steps_of(compile_snippet("arm64", source, "-O0", "-w"))
    assert "read from nothing" in steps and "absent.txt" not in steps, steps


def test_code_that_llvm_gave_no_line_is_still_its_function(tmp_path):
    (tmp_path / "merged.c").write_text(f"""{HEAD}
        __attribute__((noinline)) void drop(char *block) {{
#line 0
            free(block);
            calls++;
        }}
        int main(void) {{
            char *volatile block = malloc(8);
            drop(block);
            drop(block);
        }}""")
    words = ["clang", f"--target={TRIPLETS['arm64']}", "-O2", "-g", "-static", "merged.c"]
    assert execute(*words, cwd=tmp_path).status == 0
    steps = steps_of(tmp_path / "a.out")
    assert "passed to free by drop" in steps, steps
