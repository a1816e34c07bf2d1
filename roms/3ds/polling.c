// A thread that wakes on an exact period must not always find another at one place in its loop.
#include "roms/3ds/runtime/ctr.h"

enum {
    MAIN_PRIORITY = 0x30,
    STACK_SIZE = 4096
};

static volatile int locked, finished;

static void wait_until_free(void *period)
{
    do
        svcSleepThread((uintptr_t)period);
    while (locked);
    finished = 1;
}

int main(void)
{
    for (uintptr_t period = 10000; period < 10400; period += 2) {
        finished = 0;
        Thread waiter =
            threadCreate(wait_until_free, (void *)period, STACK_SIZE, MAIN_PRIORITY - 1, -2, false);
        while (!finished) {
            locked = 1;
            __asm__ volatile(".rept 10\n nop\n .endr");
            locked = 0;
        }
        threadJoin(waiter, UINT64_MAX);
        threadFree(waiter);
    }
    return 0;
}
