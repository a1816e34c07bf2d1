/* Coroutines whose stacks lie in the heap, in a frame, or where another's was. */
// rom fixed: -DFIXED
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum {
    KIB = 1024,
#ifdef FIXED
    STACK = 64 * KIB,
#else
    STACK = 16 * KIB,
#endif
};

static ucontext_t caller, coroutine;
static int levels;

__attribute__((noipa)) static int descend(int level)
{
    volatile char frame[KIB];
    frame[0] = (char)level;
    swapcontext(&coroutine, &caller);
    return (level ? descend(level - 1) : 0) + frame[0];
}

static void start(void)
{
    descend(levels);
}

static void run(char *stack, size_t size, int depth)
{
    levels = depth;
    getcontext(&coroutine);
    coroutine.uc_stack.ss_sp = stack;
    coroutine.uc_stack.ss_size = size;
    coroutine.uc_link = &caller;
    makecontext(&coroutine, start, 0);
    for (int turn = 0; turn <= depth + 1; turn++)
        swapcontext(&caller, &coroutine);
}

int main(int argc, char **argv)
{
    _Alignas(16) char local[128 * KIB];
    char *heap = malloc(sizeof local);
    char *memory = argc > 1 && strcmp(argv[1], "frame") == 0 ? local : heap;
    /* A small stack that is finished with must not limit the next one in its place. */
    if (argc > 2)
        run(memory + STACK - (size_t)4 * KIB, (size_t)strtol(argv[2], NULL, 0), 1);
    run(memory, STACK, 40);
    free(heap);
    return 0;
}
