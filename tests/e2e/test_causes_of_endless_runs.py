"""A recursion or a loop that can never end is told from one that is only long."""

import re

import pytest
from causes import assert_mistakes_are_named, steps_of
from harness import faultline

levels = pytest.mark.parametrize("level", ["-O0", "-O2"])

SMALL_STACK = "--stack-size=256K"

PRELUDE = """#include <stdio.h>
    #include <stdlib.h>
    #define APART __attribute__((noipa, optimize("no-optimize-sibling-calls")))
    typedef struct Node { struct Node *child; int weight; } Node;
    APART Node *make(Node *child) { Node *n = malloc(sizeof *n); *n = (Node){child, 1}; return n; }
    APART void adopt(Node *parent, Node *child) { parent->child = child; }
    APART Node *chain(int n) { Node *top = 0; while (n--) top = make(top); return top; }
    APART int depth(Node *n, int above) { return n ? depth(n->child, above + 1) : above; }
"""


@levels
def test_what_keeps_a_recursion_going_is_named(compile_snippet, port, level):
    source = (
        PRELUDE
        + """APART Node *copy(Node *n) { Node *c = make(0);
            if (n->child) c->child = copy(n->child); return c; }
        APART int weigh(Node *n) { return n->weight ? weigh(WRONG(n, n->child)) : 0; }
        APART int width(void) { return WRONG(width(), 1) + 1; }
        int parents[4] = {0, 0, 1, 2};
        APART int root(int i) { return i ? root(parents[i]) : 0; }
        int main(int argc, char **argv) {
            Node *top = chain(7), *last = top;
            while (last->child) last = last->child;
            last->weight = 0;
            adopt(last, WRONG(top->child, NULL));
            parents[1] = WRONG(3, 0);
            switch (*argv[1]) {
            case 'd': depth(top, 0); break;
            case 'c': copy(top); break;
            case 't': weigh(top); break;
            case 'u': width(); break;
            case 'r': root(3);
            }
        }"""
    )
    cycle = r"after 6 links\nthat cycle was closed by a store in adopt .* main at snippet.c:19"
    patterns = {
        "depth": r"can never end\n.* keeps recurring, and .*\nit follows n->child .*" + cycle,
        "copy": cycle,
        "test": r"same arguments.*\n.*calls, a test in weigh at snippet.c:11 .*\n.* n->weight",
        "unconditional": "makes no test",
        "root": r"after 3 links\nthat cycle was closed by a store in main at snippet.c:20",
    }
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level, SMALL_STACK)


@levels
def test_a_recursion_that_is_only_deep_is_not_called_endless(compile_snippet, port, level):
    source = (
        PRELUDE
        + """int left = 1 << 24, done; char *base;
        APART void spend(Node *n) { if (left--) spend(n); }
        APART int is_done(void) { return ++done >> 24; }
        APART void ask(Node *n) { if (!is_done()) ask(n); }
        APART void guard(void) { char here; if (base - &here < 1 << 28) guard(); }
        APART void halve(double x) { if (x > 1) halve(x * 0.9999999); }
        APART void poll(int n) { if (n % 509 || n < 1 << 24) poll(n + 1); }
        APART void count(long n) { if (n) count(n - 1); }
        APART void wrap(unsigned n) { if (n % 1000000) wrap(n + 1); }
        APART void narrow(unsigned short n) { if (n) narrow(n + 1); }
        APART Node *read_node(void) { return left-- ? make(NULL) : NULL; }
        APART Node *read_list(void) { Node *n = read_node();
            if (n) n->child = read_list(); return n; }
        int main(int argc, char **argv) {
            char start; base = &start;
            switch (*argv[1]) {
            case 'l': depth(chain(1 << 16), 0); break;
            case 's': spend(NULL); break;
            case 'a': ask(NULL); break;
            case 'g': guard(); break;
            case 'p': poll(1); break;
            case 'c': count(1000000000); break;
            case 'w': wrap(1); break;
            case 'n': narrow(1); break;
            case 'r': read_list(); break;
            case 'h': halve(1000);
            }
        }"""
    )
    program = compile_snippet(port, source, level)
    for case in [
        "list",
        "spend",
        "ask",
        "guard",
        "poll",
        "count",
        "wrap",
        "narrow",
        "read",
        "halve",
    ]:
        finding = faultline(SMALL_STACK, program, case, report=True).finding("stack-overflow")
        steps = [step["text"] for step in finding.get("origin", [])]
        assert not steps or "could not be shown to be endless" in steps[0], case
        assert "never" not in finding["message"], case
        assert "give the stack more" in finding["help"]


def test_another_thread_may_end_a_recursion(compile_snippet):
    source = """#include <pthread.h>
        #include <unistd.h>
        volatile int done;
        void *finish(void *unused) { sleep(100); done = 1; return unused; }
        int wait_for_it(void) { return done ? 0 : wait_for_it() + 1; }
        int main(void) { pthread_t t; pthread_create(&t, 0, finish, 0); return wait_for_it(); }"""
    steps = steps_of(SMALL_STACK, compile_snippet("arm64", source, "-O0", "-pthread"))
    assert "cannot end unless another thread" in steps and "never end" not in steps


@levels
def test_a_loop_round_a_cyclic_list_leads_to_the_store_that_closed_it(compile_snippet, port, level):
    source = (
        PRELUDE
        + """APART int length(Node *n) { int i = 0; for (; n; n = n->child) i++; return i; }
        int main(int argc, char **argv) {
            Node *top = chain(40), *last = top;
            while (last->child) last = last->child;
            adopt(last, argc > 1 ? NULL : top);
            return length(top) != 40;
        }"""
    )
    program = compile_snippet(port, source, level)
    steps = steps_of("--max-instructions=2000000", program, kind="limit")
    assert re.search(r"can never end.*\n.*\n.* after 40 links\n.* main at snippet.c:13", steps), (
        steps
    )
    faultline("--max-instructions=2000000", program, "good").assert_clean()


@levels
def test_a_count_that_missed_its_end_and_a_computed_frame_are_named(compile_snippet, port, level):
    source = (
        PRELUDE
        + """APART int sum(int n) { return n == 1 ? 1 : sum(n - 1) + n; }
        APART int pad(int size) { char text[size]; return !snprintf(text, size, "%d", size); }
        int main(int argc, char **argv) {
            if (*argv[1] == 'f') return pad(atoi(WRONG("90000000", "90")));
            return !sum(WRONG(0, 10));
        }"""
    )
    patterns = {
        "count": r"can never end\n.*\n.* sum at snippet.c:9 compares -\d+ with 1, .* further apart",
        "frame": r'(?s)pad at snippet.c:10 asked for 9000000\d bytes.*\("90000000"',
    }
    assert_mistakes_are_named(compile_snippet, source, patterns, port, level, SMALL_STACK)


@levels
def test_a_recursion_may_call_an_allocator_of_its_own(compile_snippet, level):
    source = (
        PRELUDE
        + """static Node *spare; static int spares;
        APART Node *fresh(void) { if (!spares) spare = malloc((spares = 4096) * sizeof *spare);
            Node *n = &spare[--spares]; n->child = NULL; return n; }
        APART Node *clone(Node *n) { Node *c = fresh();
            if (n->child) c->child = clone(WRONG(n, n->child)); return c; }
        int main(void) { return !clone(chain(3)); }"""
    )
    pattern = "can never end\nthe call in clone at snippet.c:13 .* same arguments"
    assert_mistakes_are_named(
        compile_snippet, source, {"any": pattern}, "arm64", level, SMALL_STACK
    )


@levels
def test_the_variable_that_fills_a_stack_is_named(compile_snippet, port, level):
    source = """#include <stdio.h>
        int main(int argc, char **argv) {
            static char kept[1 << 26]; char small[64];
            if (argc) { char line[WRONG(1 << 24, 64)]; sprintf(line, "%p%p", kept, small); }
        }"""
    pattern = r"\nthe frame holds `line` \(16777216 bytes\), which is declared at snippet.c:4$"
    assert_mistakes_are_named(compile_snippet, source, {"any": pattern}, port, level)
