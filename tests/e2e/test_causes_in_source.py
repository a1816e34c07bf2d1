"""Statements that left no trace in the run's data are found in the source, and none falsely."""

import os
import re

import pytest
from causes import steps_of
from harness import faultline

SUSPECTS = """#include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
    #define NEW(type) ((type *)calloc(1, sizeof(type)))
    #define SIZE_OF(node) ((node)->size)
    struct Node { struct Node *next; char *name; int size; } *kept, *table[4];
    volatile int calls;
    APART int measure(char *text) { return *text - 'x'; }
    APART char *copy(char *text) { return strcpy(malloc(strlen(text) + 1), text); }
    APART struct Node *make(void) { return NEW(struct Node); }
    APART void wait(void) { for (int i = 0; i < 50000; i++) calls++; }
    APART int finish(struct Node *node) { wait(); return measure(node->name) + node->size; }
    APART void name(struct Node *node) {
        RIGHT(node->name =) copy("x");
        calls += node->size;
    }
    APART void start(void) {
        RIGHT(kept =) NEW(struct Node);
        kept->name = "x";
    }
    APART void swap(struct Node *node, char *text) {
        WRONG(text = node->name, node->name = text);
        calls += node->size;
    }
    APART void clear(struct Node *node) {
        if (node->name WRONG(=, ==) NULL)
            abort();
        calls++;
    }
    APART void count(struct Node *node) {
        int step RIGHT(= 1);
        if (calls > step)
            calls = SIZE_OF(node);
        node->name = WRONG(NULL, "x");
    }
    struct Pair { char *first, *second; };
    APART void fill(struct Pair *pair, char *text) {
        pair->WRONG(second, first) = text;
        pair->second = text + 1;
    }
    APART int pair(struct Pair *pair) { return fill(pair, "x"), wait(), measure(pair->first); }
    int main(int argc, char **argv) {
        struct Node *node = make();
        switch (*argv[1]) {
        case 'n': return name(node), finish(node);
        case 'm': return start(), finish(kept);
        case 's': return swap(node, "x"), finish(node);
        case 'c': return node->name = "x", clear(node), finish(node);
        case 't': return pair(NEW(struct Pair));
        case 'u': return count(node), finish(node);
        }
    }"""


def versions(source):
    """The source with its mistakes, and without. No macro may hide them from faultline."""
    for choice, correction in (r"\1", ""), (r"\2", r"\1"):
        text = re.sub(r"WRONG\(([^,]*), ([^)]*)\)", choice, source)
        yield re.sub(r"RIGHT\(([^)]*)\)", correction, text)


@pytest.mark.parametrize("port, level", [("arm64", "-O2"), ("armhf", "-O2"), ("armel", "-O0")])
def test_a_statement_that_should_have_set_the_value_is_named(compile_snippet, port, level):
    wrong, right = versions(SUSPECTS)
    patterns = {
        "name": "name had made no use of the result of a call at snippet.c:14, and kept no",
        "macro": "start had made no use of the result of a call at snippet.c:18",
        "swap": "(`text = node->name`|been read, unwritten,) in swap at snippet.c:22",
        "clear": "snippet.c:26",
        "twice": "fill had set pair->second at snippet.c:38 and again at snippet.c:39",
        "unset": "step.* declared at snippet.c:31",
    }
    program = compile_snippet(port, wrong, level)
    for case, pattern in patterns.items():
        steps = steps_of(program, case)
        assert re.search(pattern, steps), steps
    program = compile_snippet(port, right, level)
    for case in patterns:
        faultline(program, case).assert_clean()


@pytest.mark.parametrize("name, ending", [("snippet.c", "\r\n"), ("snippet.cpp", "\n")])
def test_other_line_endings_and_cpp_are_read(compile_snippet, name, ending):
    source = """#define SIZE_OF(node) \\
            ((node)->size)
        struct Node { int size; };
        volatile int calls;
        int main() {
            struct Node *node; calls++; // node = 0;
            calls++; return SIZE_OF(node);
        }""".replace("\n", ending)
    steps = steps_of(compile_snippet("arm64", source, name=name))
    assert f"node is declared at {name}:6" in steps


INNOCENT = """#include <setjmp.h>
    #include <stdlib.h>
    #define APART __attribute__((noipa))
    #define SET(variable) do { variable = 1; } while (0)
    #ifdef UNDEFINED
    #define RESET() 0
    #else
    #define RESET() (value = 1)
    #endif
    #define keep(size) kept = malloc(size)
    struct Node { struct Node *next; char *name; } *list, nodes[2];
    void *volatile kept;
    volatile int calls, never;
    jmp_buf back;
    APART struct Node *push(void) {
        struct Node *node = (struct Node *)calloc(1, sizeof *node);
        node->next = list;
        return list = node;
    }
    APART int measure(struct Node *node) { return *node->name; }
    int main(int argc, char **argv) {
        int value;
        STATEMENTS
        return measure(nodes) + 1;
    }"""

INNOCENT_STATEMENTS = [
    "SET(value); calls = value + 1;",
    "RESET(); calls = value + 1;",
    "(void)(value); calls++;",
    "{ int value = 2; calls = value + 1; }",
    "calls = sizeof value + 1; calls = never && value + 1;",
    "for (int i = 0; i < 3; i++) { if (i) calls += value; value = calls; }",
    "again: if (calls) never = value + 1; else { value = calls++; goto again; }",
    "if (setjmp(back)) calls = value + 1; else { value = 2; longjmp(back, 1); }",
    '__asm__("mov %w0, 1" : "=r"(value)); calls = value + 1;',
    "push(); keep(8); kept = ({ calls++; malloc(8); });",
    "kept =\n#ifdef UNDEFINED\ncalloc(1, 8);\n#else\nmalloc(8);\n#endif\n",
    "if (never) { calls++; malloc(8); } calls++;",
    "if (never) { calls++; if (kept = NULL) abort(); } calls++; /* if (kept = NULL) */",
    "nodes[1].name = 0; nodes[1].name = argv[0];",
    "{ char *name = 0; calls++; name = nodes[1].name; }",
]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_no_innocent_statement_is_named(compile_snippet, level):
    start, end = INNOCENT.split("    int main(")
    bodies = [
        f"APART int case{number}(" + end.replace("STATEMENTS", statements)
        for number, statements in enumerate(INNOCENT_STATEMENTS)
    ]
    cases = ", ".join(f"case{number}" for number in range(len(bodies)))
    main = f"""int (*cases[])(int, char **) = {{{cases}}};
        int main(int argc, char **argv) {{ return cases[atoi(argv[1])](argc, argv); }}"""
    program = compile_snippet("arm64", "\n".join([start, *bodies, main]), level)
    for number, statements in enumerate(INNOCENT_STATEMENTS):
        steps = steps_of(program, number)
        assert "nothing had written" in steps
        assert not re.search("(earlier|just before), |never written", steps), statements


def test_a_reference_may_have_assigned_a_variable_in_cpp(compile_snippet):
    source = """static void clear(char *&text) { text = nullptr; }
        int main() {
            char *text;
            clear(text);
            return *text;
        }"""
    steps = steps_of(compile_snippet("arm64", source, name="snippet.cpp"))
    assert "never" not in steps and "no value" not in steps


@pytest.mark.parametrize("edit, seconds_later", [("", 60), ("\n", -60)])
def test_source_that_changed_since_the_build_is_not_believed(
    compile_snippet, tmp_path, edit, seconds_later
):
    source = """int *volatile pointer;
        int main(void) {
            if (pointer == 0) pointer = 0;
            if (pointer == 0) pointer = 0;
            return *pointer;
        }"""
    program = compile_snippet("arm64", source, "-O0")
    (path,) = tmp_path.rglob("snippet.c")
    path.write_text(edit + source.replace("==", " ="))
    time = os.stat(program).st_mtime + seconds_later
    os.utime(path, (time, time))
    steps = steps_of(program)
    assert "constant null" in steps and "`=`" not in steps


@pytest.mark.parametrize(
    "text",
    [
        "{" * 5000,
        "} ) int main(",
        '#define A A A B B\n#define B A A\n#define C(x) C(C(x\nint main(void) { A C( R"x(',
        "".join(f"#define M{i} M{i + 1} M{i + 1}\n" for i in range(50)) + "M0",
        "#else\n#endif\n#define\n#include\n'\\",
    ],
    ids=range(5),
)
def test_any_text_in_place_of_the_source_leaves_the_steps(compile_snippet, tmp_path, text):
    program = compile_snippet("arm64", "int *volatile p;\nint main(void) { return *p; }")
    (path,) = tmp_path.rglob("snippet.c")
    path.write_text(text)
    os.utime(path, (0, 0))
    assert "nothing had written p" in steps_of(program)


def test_a_null_argument_of_an_inlined_function_is_followed_to_the_call(compile_snippet):
    source = """volatile int calls;
        static inline void count(int *total) {
            calls++;
            *total = calls;
        }
        int main(void) {
            count(0);
        }"""
    steps = steps_of(compile_snippet("arm64", source))
    assert "passed to count, as total, by main at snippet.c:7" in steps


def test_a_register_that_is_kept_from_the_compiler_is_not_called_unwritten(compile_snippet):
    source = """int *volatile first;
        __attribute__((noipa)) int step(void) {
            register int *state __asm__("x28");
            __asm__ volatile("" : "+r"(state));
            return *state;
        }
        int main(void) {
            __asm__ volatile("mov x28, %0" : : "r"(first));
            return step() + 1;
        }"""
    steps = steps_of(compile_snippet("arm64", source, "-ffixed-x28"))
    assert "read from first in main" in steps and "state, which" not in steps


def test_a_source_of_millions_of_tokens_is_left_unread(compile_snippet, tmp_path):
    source = """int *volatile p, *volatile q;
        int main(void) {
            if (q = 0)
                return 1;
            return *p;
        }
    """
    program = compile_snippet("arm64", source)
    (path,) = tmp_path.rglob("snippet.c")
    for tokens in [5, 5_000_000]:
        path.write_text(source + "#if 0 " + ";" * tokens + "\n#endif\n")
        os.utime(path, (0, 0))
        steps = steps_of(program)
        assert "nothing had written p" in steps and ("`=`" in steps) == (tokens == 5), steps
