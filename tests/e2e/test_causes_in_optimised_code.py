"""The steps name a mistake's line even where the compiler has kept little of it."""

import pytest
from causes import assert_mistakes_are_named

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
