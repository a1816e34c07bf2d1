"""The steps name a mistake's line even where the compiler has kept little of it."""

import pytest
from causes import assert_mistakes_are_named, steps_of

VARIABLES = """#include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
    struct Node { struct Node *next; char *name; int size; } nodes[2], *kept;
    char *title = "title";
    APART int measure(char *text) { return *text - 'x'; }
    APART char *get(void) { return "x"; }
    APART int unset(int wanted) {
        char *text WRONG(, = "x");
        if (wanted) text = get();
        get();
        return measure(text);
    }
    APART int defaulted(int wanted) {
        char *text = NULL;
        if (wanted WRONG(>, >=) 1)
            text = get();
        get();
        return measure(text);
    }
    APART int folded(struct Node *node, char *name) {
        node->name = WRONG(NULL, name);
        node->size = 1;
        return strlen(node->name) - node->size;
    }
    APART void keep(struct Node *node) {
        if (WRONG(!node, node))
            kept = node;
    }
    APART void *alloc_raw(int size) { void *block = malloc(size); get(); return block; }
    APART void *alloc_checked(int size) { return alloc_raw(size) ?: (abort(), NULL); }
    APART void *alloc_zeroed(int size) { return memset(alloc_checked(size), 0, size); }
    APART int wrapped(void) {
        char *volatile block = alloc_zeroed(8);
        free(block);
        WRONG(free(block);, )
        return 0;
    }
    APART int borrowed(struct Node *node) {
        if (WRONG(!, ) node->next)
            node->name = 0;
        get();
        return measure(node->name);
    }
    APART int busy(int number) { return unset(0) * number; }
    int main(int argc, char **argv) {
        switch (*argv[1]) {
        case 'u': return busy(8);
        case 'd': return defaulted(1);
        case 'f': return folded(nodes, "x");
        case 'k': return kept = nodes, keep(nodes->next), kept->size;
        case 'w': return wrapped();
        case 'b': return nodes->name = "x", borrowed(nodes);
        case 't': return WRONG(*title = 0, 0);
        }
    }"""


@pytest.mark.parametrize("port, level", [("arm64", "-O2"), ("armhf", "-O2"), ("armel", "-O0")])
def test_variables_that_kept_a_bad_value_are_named(compile_snippet, port, level):
    patterns = {
        "defaulted": "by a test at snippet.c:16, defaulted had skipped .* at snippet.c:17",
        "folded": "(stored|constant) null .*at snippet.c:22$",
        "wrapped": "alloc_raw .* alloc_zeroed .* called from wrapped at snippet.c:34",
        "borrowed": "it began as the constant null in borrowed at snippet.c:41",
        "title": "title had held it since the program was loaded",
    }
    if level == "-O2":
        patterns["unset"] = (
            r"unset used text, which was never written\n(.*\n)*text is .*snippet.c:9"
        )
    else:
        patterns["kept"] = "although a test in keep at snippet.c:27 had found it null"
    assert_mistakes_are_named(compile_snippet, VARIABLES, patterns, port, level)


VANISHED = """#include <stdlib.h>
    #define APART __attribute__((noipa))
    struct Node { struct Node *next; char *name; int size; } node = {&node, "x"};
    int calls;
    APART int measure(char *text) { return *text - 'x'; }
    static struct Node *make(void) { struct Node *made = calloc(1, 24); calls++; return made; }
    APART int forgotten(void) {
        char *text;
        calls++;
        return WRONG(1, 0) && measure(text);
    }
    APART int dropped(void) {
        struct Node *made;
        make();
        return WRONG(1, 0) && made->size;
    }
    APART int assigned(struct Node *node) {
        if (node = NULL) abort();
        char *text = (char *)node;
        return WRONG(1, 0) && measure(text + calls);
    }
    APART char *name_of(struct Node *node) {
        calls += measure("x");
        if (node->size)
            return NULL;
        return node->name;
    }
    APART int relay(char *text) { return measure(text); }
    int main(int argc, char **argv) {
        switch (*argv[1]) {
        case 'f': return forgotten();
        case 'd': return dropped();
        case 'a': return assigned(&node);
        case 'r': return node.size = WRONG(1, 0), measure(name_of(&node));
        case 't': return relay(WRONG(NULL, "x")) != 0;
        }
    }"""


@pytest.mark.parametrize("port", ["arm64", "armhf"])
def test_lines_that_have_no_instruction_are_named(compile_snippet, port):
    patterns = {
        "forgotten": r"forgotten used text, which was never written\n(.*\n)*text is .*snippet.c:8",
        "dropped": "dropped had made no use of the result of a call at snippet.c:14",
        "assigned": "the condition at snippet.c:18 had assigned a zero with `=`",
        "returned": r"returned by name_of at snippet.c:25, to main.*\n(.*\n)*"
        r"it was read from node->size",
        "tail call": "to measure by relay at snippet.c:28\nit was passed to relay by main",
    }
    assert_mistakes_are_named(compile_snippet, VANISHED, patterns, port, "-O2")


@pytest.mark.parametrize(
    "assignment",
    [
        "CLEAR(text);",
        "CLEAR_TEXT;",
        "if (argc) text =\n0;",
        "clear(&text);",
        "(void)(CLEAR(text));",
        "if (argc) CLEAR_TEXT; else return 0;",
        "text /* none yet */ = 0;",
    ],
)
def test_a_variable_that_may_have_been_assigned_is_not_called_unwritten(
    compile_snippet, assignment
):
    source = f"""#define CLEAR(variable) variable = 0
        #define CLEAR_TEXT text = 0
        static void clear(char **place) {{ *place = 0; }}
        __attribute__((noipa)) int measure(char *text) {{ return *text; }}
        int main(int argc, char **argv) {{
            char *text;
            {assignment}
            return measure(text) + 1;
        }}"""
    for options in [], ["-O0"], ["-fno-var-tracking"]:
        steps = steps_of(compile_snippet("arm64", source, *options))
        assert "constant null" in steps and "never" not in steps


@pytest.mark.parametrize(
    "use",
    [
        'measure(i ? node : 0, "");',
        'if (i) measure(node, ""); else measure(0, "");',
        'measure(0, "no node");',
        'measure((struct node *)0, "");',
        'measure(0, ""); /* node is set below */',
    ],
)
def test_a_variable_that_a_line_only_names_is_not_called_unwritten(compile_snippet, use):
    source = f"""struct node {{ int size; }} nodes[3];
        __attribute__((noipa)) int measure(struct node *node, char *text) {{ return node->size; }}
        int main(int argc, char **argv) {{
            typeof(nodes + 1) node;
            for (int i = 0; i < argc + 2; i++) {{
                {use}
                node = nodes + i;
            }}
        }}"""
    for level in "-O0", "-O2":
        steps = steps_of(compile_snippet("arm64", source, level))
        assert "constant null" in steps and "never" not in steps


def test_a_global_in_a_register_is_not_taken_for_an_unwritten_local(compile_snippet):
    source = """register int *state __asm__("x28");
        int *volatile first;
        __attribute__((noipa)) int step(void) {
            int *own = state;
            return *own;
        }
        int main(void) { return state = first, step() + 1; }"""
    assert "read from first in main" in steps_of(compile_snippet("arm64", source))


def test_the_test_before_a_return_on_one_line_is_not_that_return(compile_snippet):
    source = """char *volatile text;
        __attribute__((noipa)) char *choose(int key) {
            char *found = text;
            if (key > 5) return 0;
            return found;
        }
        int main(int argc, char **argv) { return *choose(argc); }"""
    steps = steps_of(compile_snippet("arm64", source))
    assert "read from text in choose" in steps and "constant" not in steps


BYSTANDERS = """struct Node { struct Node *next; int size; } nodes[2];
    volatile int ready = 1;
    #define APART __attribute__((noipa))
    APART int measure(struct Node *node) { return node->size; }
    static inline struct Node *pick(struct Node *node) {
        if (!ready) return 0;
        return node;
    }
    APART int passed(void) { return measure(pick((void *)(1L - 1))) + 1; }
    APART int neighbour(struct Node *one, struct Node *other) {
        one->next = 0;
        return other->next->size;
    }
    APART int commented(struct Node *node) {
        if (ready) /* and not (ready = 0) */
            node = 0;
        return measure(node) + 1;
    }
    int main(int argc, char **argv) {
        nodes[1].next = (void *)16;
        switch (*argv[1]) {
        case 'p': return passed();
        case 'n': return neighbour(nodes, nodes + 1);
        case 'c': return commented(nodes);
        }
    }"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_null_nearby_that_had_no_part_is_not_named(compile_snippet, level):
    program = compile_snippet("arm64", BYSTANDERS, level)
    for case, cause in {"passed": "null", "neighbour": "16", "commented": "null"}.items():
        steps = steps_of(program, case)
        assert f"the constant {cause}" in steps and "just before," not in steps, steps


def test_a_pointer_that_a_loop_only_copies_is_followed_to_its_own_source(compile_snippet):
    source = """char *first = "x", *second = (char *)8;
        __attribute__((noipa)) char *pick(int i) { return i == 1 ? second : first; }
        int main(int argc, char **argv) {
            char *last;
            /* The second and third rounds copy one value back and forth. */
            __asm__ volatile("mov x20, 0; 1: mov w0, w20; cmp x20, 2; b.hs 2f; bl pick;"
                             "b 3f; 2: mov x0, x19; 3: mov x19, x0; add x20, x20, 1;"
                             "cmp x20, 4; b.lo 1b; mov %0, x19"
                             : "=r"(last) : : "x0", "x1", "x2", "x19", "x20", "x30", "cc");
            return *last;
        }"""
    steps = steps_of(compile_snippet("arm64", source))
    assert "from second" in steps and "first" not in steps and "earlier value" not in steps


def test_a_loop_is_followed_into_the_register_that_it_began_in(compile_snippet):
    source = """char *unrelated = "x", *start = (char *)8;
        int main(void) {
            char *end;
            __asm__ volatile("ldr x2, %1; ldr x3, %2; 1: mov x2, x3; add x3, x2, 1;"
                             "cmp x3, 40; b.lo 1b; mov %0, x2"
                             : "=r"(end) : "m"(unrelated), "m"(start) : "x2", "x3", "cc");
            return *end;
        }"""
    steps = steps_of(compile_snippet("arm64", source))
    assert "from start" in steps and "unrelated" not in steps
