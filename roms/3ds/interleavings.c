// Two threads add to a counter with no lock. Whether that is a bug depends on where they run.
// The arguments are the second thread's core, how far its priority is above the first one's, and
// how many times each adds.
#include "roms/3ds/runtime/ctr.h"

#include <stdlib.h>

enum {
    MAIN_PRIORITY = 0x30,
    STACK_SIZE = 4096
};

static volatile int balance;
static int rounds;

static void deposit(void *delay)
{
    svcSleepThread((uintptr_t)delay);
    for (int i = 0; i < rounds; i++)
        balance++;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    rounds = (int)strtol(argv[3], NULL, 10);
    Thread other = threadCreate(deposit, (void *)(uintptr_t)(rounds > 1 ? 1000 : 3 * MILLISECOND),
                                STACK_SIZE, MAIN_PRIORITY - (int)strtol(argv[2], NULL, 10),
                                (int)strtol(argv[1], NULL, 10), false);
    if (!other)
        return 3;
    deposit((void *)1000);
    threadJoin(other, FOREVER);
    return balance != 2 * rounds;
}
