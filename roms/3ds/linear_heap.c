/* Misuses linear memory as its argument says. With a second argument it does the same work right.
 */
// rom stripped: -s
#include "roms/3ds/pica.h"

#include <stdlib.h>

/* An allocator of the same outline as libctru's, which is what identifies a stripped one. */

typedef struct Node {
    struct Node *next;
    u8 *block;
} Node;

__attribute__((used)) static struct {
    u8 *next, *latest; /* the pool */
    Node *nodes;       /* in place of the tree */
} state;

__attribute__((used, noipa)) static u8 *take(void *pool, size_t size)
{
    (void)pool;
    state.latest = state.next;
    state.next += (size + 127) & ~127U;
    return state.latest;
}

__attribute__((used, noipa)) static u8 *insert(Node **nodes, Node *node)
{
    *node = (Node){*nodes, state.latest};
    *nodes = node;
    return node->block;
}

__attribute__((used, noipa)) static Node **find(Node **nodes, const u8 *block)
{
    while (*nodes && (*nodes)->block != block)
        nodes = &(*nodes)->next;
    return nodes;
}

__attribute__((used, noipa)) static void give_back(void *pool, Node **link)
{
    (void)pool;
    Node *node = *link;
    *link = node ? node->next : NULL;
    free(node);
}

void *linearMemAlign(size_t size, size_t alignment);
void linearFree(void *block);
__asm__(".text; .arm; .align 2; .type linearMemAlign, %function; .type linearFree, %function\n"
        "linearMemAlign: push {r4, lr}; cmp r1, #15\n"
        "   mov r1, r0; ldr r0, =state; bl take; cmp r0, #0; beq 1f\n"
        "   mov r0, #20; bl malloc; mov r1, r0; ldr r0, =state + 8; bl insert\n"
        "1: pop {r4, pc}; .ltorg\n"
        "linearFree: push {r4, lr}; mov r1, r0; ldr r0, =state + 8; bl find\n"
        "   mov r1, r0; ldr r0, =state; bl give_back; pop {r4, pc}; .ltorg");

static void copy_by_gpu(const void *from, u32 size)
{
    gx_run((u32[8]){4, (u32)from, (u32)VRAM, size, 0, 0, 8}, TRANSFER_DONE);
}

int main(int count, char **words)
{
    const u32 size = 256;
    const bool is_right = count > 2;
    gpu_init();
    state.next = (u8 *)linearAlloc(128) + (1 << 20); /* beyond what the runtime hands out */
    volatile u8 *block = linearMemAlign(size, 128);
    for (u32 i = 0; i < size + (!is_right && !strcmp(words[1], "write_past")); i++)
        block[i] = 1;
    flush((const u8 *)block, size);
    copy_by_gpu((const u8 *)block, size);
    linearFree((void *)block);
    if (!is_right && !strcmp(words[1], "gpu_reads_freed"))
        copy_by_gpu((const u8 *)block, size);
    if (!is_right && !strcmp(words[1], "free_twice"))
        linearFree((void *)block);
    return 0;
}
