/*
 * From release 0.192 on, libdw.a calls these, but Debian ships no archive that has them. Each works
 * on a record that starts with the root of a <search.h> tree. Only one thread of ours uses libdw,
 * so they take no lock.
 */
#include <search.h>
#include <stddef.h>

typedef int Compare(const void *, const void *);

void *eu_tsearch(const void *key, void **root, Compare *compare)
{
    return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, Compare *compare)
{
    return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, Compare *compare)
{
    return tdelete(key, root, compare);
}

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_tdestroy(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
    *root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
    eu_tdestroy(root, free_node);
}
