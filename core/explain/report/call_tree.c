/* Builds a call tree, and adds it up by function. */
#include "core/explain/report/call_tree.h"

#include "core/base/containers.h"

#include <string.h>

uint32_t call_tree_add(CallNode **tree, uint32_t parent, const char *name)
{
    CallNode node = {name, parent, .depth = arrlenu(*tree) ? (*tree)[parent].depth + 1 : 0};
    arrput(*tree, node);
    return (uint32_t)arrlenu(*tree) - 1;
}

void call_tree_add_up(CallNode *tree)
{
    for (size_t i = 0; i < arrlenu(tree); i++)
        tree[i].total = tree[i].own;
    for (size_t i = arrlenu(tree); i-- > 1;)
        tree[tree[i].parent].total += tree[i].total;
}

static bool is_recursive(const CallNode *tree, const CallNode *node)
{
    for (uint32_t above = node->parent; above; above = tree[above].parent) {
        if (tree[above].name == node->name)
            return true;
    }
    return false;
}

static int compare_shares(const void *left, const void *right)
{
    const FunctionShare *a = left;
    const FunctionShare *b = right;
    return a->own != b->own ? compare_u64(b->own, a->own) : strcmp(a->name, b->name);
}

FunctionShare *call_tree_functions(const CallNode *tree)
{
    struct {
        const char *key;
        size_t value;
    } *by_name = NULL;
    FunctionShare *shares = NULL;
    for (size_t i = 1; i < arrlenu(tree); i++) {
        const char *name = tree[i].name;
        if (!tree[i].total)
            continue;
        if (!shares || hmgeti(by_name, name) < 0) {
            hmput(by_name, name, arrlenu(shares));
            arrput(shares, (FunctionShare){.name = name});
        }
        FunctionShare *share = &shares[hmget(by_name, name)];
        share->own += tree[i].own;
        share->total += is_recursive(tree, &tree[i]) ? 0 : tree[i].total;
    }
    hmfree(by_name);
    if (shares)
        qsort(shares, arrlenu(shares), sizeof *shares, compare_shares);
    return shares;
}
