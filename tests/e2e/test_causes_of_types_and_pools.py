"""Pointers to the wrong type, and the pieces of a program's own allocator."""

import pytest
from causes import assert_mistakes_are_named, steps_of

levels = pytest.mark.parametrize("level", ["-O0", "-O2"])

TYPES = """#include <stdlib.h>
    #define APART __attribute__((noipa))
    typedef struct Text { long length; char *bytes; } Text;
    typedef struct Link { Text *text; long column; long line; } Link;
    APART int initial(void *any) { Text *text = any; return text->bytes[0]; }
    APART void place(Link *link, Text *text) { link->text = text; link->column = 7; }
"""


@levels
def test_a_pointer_to_another_type_leads_to_the_call_that_passed_it(compile_snippet, port, level):
    source = (
        TYPES
        + """APART int width(void *any) { Link *link = any; return link->text->bytes[0]; }
        int main(int argc, char **argv) {
            static long numbers[2];
            Text word = {1, (char *)numbers};
            Link local, *link = malloc(sizeof *link), *volatile none = NULL;
            place(link, &word), place(&local, &word), local.line = link->line = 0;
            switch (*argv[1]) {
            case 'h': return initial(WRONG(link, link->text));
            case 'l': return initial(WRONG(&local, local.text));
            case 'a': return width(WRONG((void *)&none, link));
            }
        }"""
    )
    patterns = {
        "heap": r"(?s)to `Link` as a pointer to `Text`.* as link->column.* by main at snippet.c:14",
        "local": r"(?s)to `local`, whose type is `Link`.* by main at snippet.c:15",
        "address": r"(?s)`none`, whose type is `Link \*`.* by main at snippet.c:16",
    }
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level)


@levels
def test_casts_that_c_allows_are_not_blamed(compile_snippet, level):
    source = (
        TYPES
        + """
        int main(int argc, char **argv) {
            struct { Text first; long more; } outer = {{0, NULL}};
            union { Link link; Text text; } either = {.text = {0, NULL}};
            static long arena[4];
            return initial(*argv[1] == 'f' ? &outer : *argv[1] == 'u' ? (void *)&either : arena);
        }"""
    )
    program = compile_snippet("arm64", source, level, "-w")
    for case in ["first", "union", "arena"]:
        assert "taken for" not in steps_of(program, case)


POOLS = """#include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
    typedef struct Cell { struct Cell *next; const char *name; } Cell;
    static char *top; static Cell *lists[16];
    APART void *take(size_t size) { size_t n = (size + 7) / 8; Cell *p = lists[n];
        if (p) { lists[n] = p->next; return p; }
        p = (Cell *)top; top += 8 * n; return p; }
    APART void give(void *p, size_t size) { size_t n = (size + 7) / 8;
        ((Cell *)p)->next = lists[n]; lists[n] = p; }
    APART Cell *cell(void) { Cell *c = take(sizeof *c); c->name = ""; return c; }
    APART void fill(char *p, int n) { while (n--) *(volatile char *)p++ = 1; }
    APART int look(Cell *c) { return *c->name; }
"""


@levels
def test_the_pieces_of_a_pool_are_blocks(compile_snippet, port, level):
    source = (
        POOLS
        + """APART void roll_back(char *mark) { top = mark; }
        int main(int argc, char **argv) {
            top = malloc(4096); take(3), take(40), take(21);
            char *text = take(20), *mark = top;
            Cell *c = cell();
            switch (*argv[1]) {
            case 'o': fill(text, WRONG(40, 20)); break;
            case 'u': give(WRONG(c, cell()), sizeof *c); fill(take(sizeof *c), sizeof *c); break;
            case 'r': roll_back(WRONG(mark, top)); fill(take(32), 32); break;
            case 't': give(c, sizeof *c);
                WRONG(give(c, sizeof *c), (void)0);
                c = cell(); fill(take(sizeof *c), sizeof *c);
            }
            return look(c);
        }"""
    )
    patterns = {
        "overrun": r"(?s)fill overran a block of 20 bytes from take.* in main at snippet.c:17",
        "used": r"(?s)had been given back\n.*given back in give .* main at snippet.c:21",
        "reset": r"(?s)handed out again, to main at snippet.c:22.*given back in roll_back",
        "twice": r"(?s)given back twice.*again in give .*snippet.c:24.*first been .*snippet.c:23",
    }
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level)


@levels
def test_a_free_list_is_told_from_a_queue(compile_snippet, level):
    source = (
        POOLS
        + """static Cell cells[4], *head;
        APART Cell *next_cell(void) { Cell *c = head; head = c->next; return c; }
        APART void PUT(Cell *c) { c->next = head; head = c; }
        int main(void) {
            for (int i = 0; i < 4; i++) PUT(&cells[i]);
            Cell *c = next_cell(); c->name = "";
            PUT(c);
            next_cell()->name = NULL;
            return look(c);
        }"""
    )
    pool = steps_of(compile_snippet("arm64", source, level, "-DPUT=release_cell"))
    assert "given back in release_cell at snippet.c:16, called from main at snippet.c:20" in pool
    assert "given back" not in steps_of(compile_snippet("arm64", source, level, "-DPUT=schedule"))


@levels
def test_an_obstack_and_an_arena_of_arrays_have_pieces_too(compile_snippet, port, level):
    source = """#include <obstack.h>
        #include <stdlib.h>
        #include <string.h>
        #define obstack_chunk_alloc malloc
        #define obstack_chunk_free free
        enum { N = WRONG(4, 16) }; struct obstack pool; char _Alignas(16) backing[512]; size_t used;
        __attribute__((noipa)) void *array(size_t count, size_t size) {
            void *p = backing + used; used += (count * size + 7) & ~7; return p; }
        __attribute__((noipa)) int look(char **name) { return **name; }
        int main(int argc, char **argv) {
            obstack_init(&pool); array(1, 4), array(3, 4), array(5, 4);
            char *title = argv[1][1] == 'b' ? obstack_alloc(&pool, 4 * N) : array(N, 4);
            char **name = *argv[1] == 'o' ? obstack_alloc(&pool, 32) : array(8, 4);
            *name = "";
            strcpy(title, "a title that is much too long");
            return look(name);
        }"""
    patterns = {
        "obstack": r"(?s)overran a piece of 16 bytes.*advancing pool.object_base in main at \S+:12",
        "array": r"(?s)overran a block of 16 bytes from array.* in main at snippet.c:12",
    }
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level)


@levels
def test_a_pool_of_one_size_takes_no_other_argument_for_a_size(compile_snippet, level):
    source = """#define APART __attribute__((noipa))
        typedef struct Cell { struct Cell *next; long kind, spare[2]; char *name; } Cell;
        static Cell cells[16], *head;
        APART Cell *new_cell(int kind) { Cell *c = head; head = c->next; c->kind = kind; return c; }
        APART int look(Cell *c) { return *c->name; }
        int main(void) {
            for (int i = 16; i--; head = &cells[i]) cells[i].next = head;
            for (int i = 0; i < 8; i++) new_cell(1)->name = "";
            return look(new_cell(1));
        }"""
    steps = steps_of(compile_snippet("arm64", source, level))
    assert "name" in steps and "1 byte from new_cell" not in steps


def test_a_read_that_went_wrong_twice_on_one_line_is_told_twice(compile_snippet):
    source = """#include <stdlib.h>
        typedef struct Cell { long spare[4]; struct Cell *next; } Cell;
        int main(void) {
            Cell *c = malloc(sizeof *c); c->next = calloc(1, sizeof *c);
            free(c);
            for (;;) c = c->next;
        }"""
    steps = steps_of(compile_snippet("arm64", source, "-O0"))
    assert "itself bad:\nmain read it from c->next at snippet.c:6\nwhich lies" in steps, steps


@pytest.mark.parametrize("length", ["", "1"])
def test_a_flexible_array_is_not_named_as_a_later_structure(compile_snippet, length):
    source = """#include <stdlib.h>
        struct List { int count; char *items[LENGTH]; };
        int look(struct List *list, int i) { return *list->items[i]; }
        int main(void) { struct List *l = malloc(64); l->items[4] = NULL; return look(l, 4); }"""
    steps = steps_of(compile_snippet("armhf", source, "-O0", f"-DLENGTH={length}"))
    assert "constant null" in steps and "list[" not in steps


def test_a_uintptr_t_may_be_read_as_a_pointer(compile_snippet):
    source = """#include <stdint.h>
        struct Handle { uintptr_t words, more; }; struct Inside { char *name, *title; };
        int look(struct Inside *inside) { return *inside->title; }
        int main(void) { struct Handle h; h.words = h.more = 0; return look((void *)&h); }"""
    steps = steps_of(compile_snippet("arm64", source, "-O0"))
    assert "constant null" in steps and "as a pointer to" not in steps
