"""Everyday code that is sound must not be blamed, and must not end a trail."""

import pytest
from causes import assert_mistakes_are_named, mark_in, steps_of
from harness import faultline

levels = pytest.mark.parametrize("level", ["-O0", "-O2"])

HEAD = """#include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
"""


@levels
def test_a_later_test_of_a_counter_is_not_its_loop(compile_snippet, level):
    source = (
        HEAD
        + """volatile int calls;
        APART char **words(void) {
            char **all = malloc(3 * sizeof *all);
            all[0] = all[1] = "a", all[2] = WRONG("b", NULL);
            return all;
        }
        APART void use(char *word) { calls += *word; }
        int main(int argc, char **argv) {
            for (char **end; calls < 1000;) { /* outer */
                for (end = argv; *end; ++end) calls++;
                if (end == argv) break; /* empty */
                for (char **word = words(); *word; ++word)
                    use(*word);
            }
        }"""
    )
    others = f"{mark_in(source, 'outer')}|{mark_in(source, 'empty')}"
    pattern = rf"(?s)\A(?!.*({others})).*past the end of a heap block"
    assert_mistakes_are_named(compile_snippet, source, {"x": pattern}, "arm64", level)


def test_a_limit_that_is_a_sum_was_not_read_from_its_term(compile_snippet):
    source = (
        HEAD
        + """struct Span { int first, last; } span = {2, 4};
        struct { long cells[4]; } *volatile row; char **volatile name;
        APART void fill(struct Span *s) {
            for (int i = 0; i < WRONG(s->first + s->last + 2, s->last); i++)
                row->cells[i] = 1;
        }
        int main(void) {
            row = malloc(sizeof *row), name = malloc(sizeof *name), *name = "";
            fill(&span);
            return **name;
        }"""
    )
    patterns = {"x": r"against \d\nit was computed from span.\w+ in fill"}
    assert_mistakes_are_named(compile_snippet, source, patterns, "arm64", "-O0")


@levels
def test_a_loop_is_not_blamed_for_one_long_copy(compile_snippet, level):
    source = (
        HEAD
        + """char *titles[] = {"a", "b", WRONG("a title that is much too long for its room", "c")};
        volatile int count = 3;
        int main(void) {
            char *title = malloc(8), **volatile name = malloc(sizeof *name);
            *name = "";
            for (int i = 0; i < count; i++)
                strcpy(title, titles[i]);
            return **name;
        }"""
    )
    patterns = {"x": r"(?s)\A(?!.*loop)strcpy in main overran"}
    assert_mistakes_are_named(compile_snippet, source, patterns, "arm64", level)


@levels
def test_a_pointer_that_was_kept_leads_to_the_call_that_gave_it(compile_snippet, port, level):
    source = (
        HEAD
        + """typedef struct Style { char *name; long spare[16]; } Style;
        struct Label { Style *style; } label; Style plain = {.name = ""};
        APART void set_style(struct Label *l, Style *style) { l->style = style; }
        APART void wipe(volatile char *p, int n) { while (n--) *p++ = 1; }
        APART void with_local(void) {
            Style local = {.name = NULL};
            set_style(&label, WRONG(&local, &plain)); /* local */
            wipe((char *)local.spare, 1);
        }
        APART void with_block(void) {
            Style *block = malloc(sizeof *block); *block = plain;
            set_style(&label, WRONG(block, &plain)); /* block */
            free(block);
        }
        APART void scribble(void) { wipe(malloc(sizeof plain), sizeof plain); }
        APART int look(struct Label *l) { return *l->style->name; }
        int main(int argc, char **argv) {
            *argv[1] == 'l' ? with_local() : with_block();
            if (*argv[1] == 'b') scribble();
            return look(&label);
        }"""
    )
    patterns = {
        name: rf"by set_style at \S+, called from with_{name} at {mark_in(source, name)}"
        for name in ["local", "block"]
    }
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level)


@levels
def test_a_word_that_armv5_rotated_is_followed(compile_snippet, level):
    source = (
        HEAD
        + """char *names[2];
        APART int look(char **name) { return **name; }
        int main(void) {
            names[0] = names[1] = "";
            return look((char **)((char *)names + WRONG(1, 4)));
        }"""
    )
    steps = steps_of(compile_snippet("armel", source, level, "-DWRONG(wrong,right)=wrong"))
    assert "main stored at snippet.c:8" in steps and "not followed" not in steps, steps
    twin = compile_snippet("armel", source, level, "-DWRONG(wrong,right)=right")
    faultline(twin).assert_clean()


def test_a_call_on_a_destroyed_object_leads_to_the_pointer_that_was_kept(compile_snippet):
    source = """struct Shape { virtual ~Shape() {} virtual void draw() = 0; };
        struct Dot : Shape { void draw() {} };
        Shape *kept;
        void keep(Shape *shape) { kept = shape; }
        int main() {
            { Dot dot; keep(SHAPE); }
            delete kept;
        }"""
    program = compile_snippet("arm64", source, "-O0", "-DSHAPE=&dot", name="snippet.cpp")
    steps = steps_of(program)
    assert "~Shape" in steps and "by main at snippet.cpp:6" in steps, steps
    twin = compile_snippet("arm64", source, "-O0", "-DSHAPE=new Dot", name="snippet.cpp")
    faultline(twin).assert_clean()


def test_a_cursor_that_one_store_advances_and_moves_keeps_its_block(compile_snippet):
    source = (
        HEAD
        + """struct Arena { char *top; long left; } arena; char **volatile name;
        APART void start(struct Arena *a) { a->top = NULL, a->left = 0; }
        APART char *next(struct Arena *a) {
            char *p = a->top;
            if (a->left-- <= 0) p = malloc(48), a->left = WRONG(9, 2);
            a->top = p + 16;
            return p;
        }
        APART void mark(char *p) { *(long *)p = 1; }
        int main(void) {
            start(&arena), next(&arena);
            name = malloc(sizeof *name), *name = "";
            for (int i = 0; i < 4; i++) mark(next(&arena));
            return **name;
        }"""
    )
    patterns = {"x": "mark overran a heap block of 48 bytes, and overwrote"}
    assert_mistakes_are_named(compile_snippet, source, patterns, "arm64", "-O2")
