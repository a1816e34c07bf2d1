/* Amounts by call stack: instructions in a profile, or bytes in the deepest calls. */
#pragma once

#include "core/base/base.h"

/*
 * A tree is an stb_ds array of these. Node 0 is the root, and a parent comes before its children.
 */
typedef struct CallNode {
    const char *name; /* borrowed; within a profile, equal names are one pointer */
    uint32_t parent, depth;
    uint64_t own, total;
} CallNode;

/* Returns the new node. The first one added is the root. */
uint32_t call_tree_add(CallNode **tree, uint32_t parent, const char *name);
/* Works out each `total` from each `own`. */
void call_tree_add_up(CallNode *tree);

typedef struct FunctionShare {
    const char *name;
    uint64_t own, total; /* a recursion is counted once in `total` */
} FunctionShare;

/* The greatest `own` first; an stb_ds array for the caller to free. */
FunctionShare *call_tree_functions(const CallNode *tree);
