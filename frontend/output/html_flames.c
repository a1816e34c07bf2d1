/* A flame graph as nested boxes, callers on top. The style sheet zooms into the one in focus. */
#include "frontend/output/html.h"

#include "core/base/containers.h"
#include "frontend/output/markup.h"
#include "frontend/output/text.h"

#include <string.h>

enum {
    /* These bound the page's size, and its nesting, of which browsers take 512 levels. */
    MAX_BOXES = 4000,
    MAX_ROWS = 160,
    LONGEST_NAME = 80,
    NARROWEST_FRACTION = 10000,
    COLOURS = 6,
};

typedef struct Flames {
    FILE *stream;
    const CallNode *tree;
    const char *unit;
    uint32_t **children; /* of each node, those that are drawn */
} Flames;

static int compare_totals(const void *left, const void *right, void *context)
{
    const CallNode *tree = context;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return tree[a].total != tree[b].total ? compare_u64(tree[b].total, tree[a].total)
                                          : compare_u64(a, b);
}

/* The widest nodes, among which a parent always comes before its children. */
static void choose_boxes(Flames *flames)
{
    const CallNode *tree = flames->tree;
    uint32_t *wide = NULL;
    for (uint32_t i = 1; i < arrlenu(tree); i++) {
        if (tree[i].total > tree->total / NARROWEST_FRACTION && tree[i].depth <= MAX_ROWS)
            arrput(wide, i);
    }
    if (wide)
        qsort_r(wide, arrlenu(wide), sizeof *wide, compare_totals, (void *)tree);
    for (size_t i = 0; i < min_u64(arrlenu(wide), MAX_BOXES); i++)
        arrput(flames->children[tree[wide[i]].parent], wide[i]);
    arrfree(wide);
}

static void put_box(const Flames *flames, uint32_t index)
{
    FILE *stream = flames->stream;
    const CallNode *node = &flames->tree[index];
    Phrase name =
        index ? phrase("%.*s", LONGEST_NAME, phrase_name(node->name).text) : phrase("all");
    (void)fprintf(stream, "<div style=\"width:%.3f%%\"><a tabindex=\"0\" class=\"c%zu\" title=\"",
                  100.0 * (double)node->total / (double)flames->tree[node->parent].total,
                  stbds_hash_string(name.text, 0) % COLOURS);
    markup_text(stream, name.text);
    (void)fprintf(stream, ": %s %s, %s\">", grouped(node->total).text, flames->unit,
                  percentage(node->total, flames->tree->total).text);
    markup_text(stream, name.text);
    (void)fputs("</a><div>", stream);
    for (size_t i = 0; i < arrlenu(flames->children[index]); i++)
        put_box(flames, flames->children[index][i]);
    (void)fputs("</div></div>\n", stream);
}

void html_flame_graph(FILE *stream, const CallNode *tree, const char *unit)
{
    Flames flames = {stream, tree, unit, alloc_zeroed(arrlenu(tree), sizeof(uint32_t *))};
    choose_boxes(&flames);
    (void)fputs("<div class=\"flames\">\n", stream);
    put_box(&flames, 0);
    (void)fputs("</div>\n", stream);
    for (size_t i = 0; i < arrlenu(tree); i++)
        arrfree(flames.children[i]);
    free(flames.children);
}
