// A handler that needs more than the 8 KiB of its signal stack, which lies in the heap.
// rom fixed: -DFIXED
#include "check.h"

#ifdef FIXED
enum {
    STACK_SIZE = 32768
};
#else
enum {
    STACK_SIZE = 8192
};
#endif

static __attribute__((noipa)) void unwind(void)
{
    volatile char cursor[8000];
    cursor[0] = 1;
    cursor[1] = cursor[0];
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    unwind();
    __asm__ volatile("");
}

int main(void)
{
    static stack_t stack = {.ss_size = STACK_SIZE};
    stack.ss_sp = malloc(STACK_SIZE);
    CHECK(sigaltstack(&stack, NULL) == 0);
    handle(SIGUSR1, on_signal, SA_ONSTACK);
    return raise(SIGUSR1);
}
