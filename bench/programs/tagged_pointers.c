/* Searches a tree whose pointers each have a tag in their top byte, as Android's and HWASan's do.
 */
// rom: arm64 native
// rom dynamic: native dynamic
#include "bench.h"

enum {
    KEYS = 1 << 12,
    SEARCHES = 3000000
};

typedef struct Node {
    struct Node *children[2];
    uint32_t key, uses;
} Node;

static Node *new_node(uint32_t key)
{
    Node *node = calloc(1, sizeof *node);
#ifdef __aarch64__
    node = (Node *)((uintptr_t)node | (uintptr_t)(key % 255 + 1) << 56);
#endif
    node->key = key;
    return node;
}

int main(void)
{
    Node *root = NULL;
    uint32_t checksum = 0;
    for (int i = 0; i < SEARCHES; i++) {
        const uint32_t key = next_random() % KEYS;
        Node **link = &root;
        while (*link && (*link)->key != key)
            link = &(*link)->children[key > (*link)->key];
        *link = *link ? *link : new_node(key);
        checksum = fold(checksum, (*link)->uses++);
    }
    return finish(checksum);
}
