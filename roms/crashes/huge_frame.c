/* One local object is larger than a 32 KiB stack, and than the guard below it. */
// rom: armel armhf arm64 3ds
// rom fixed: -DFIXED
#include <stdio.h>

typedef struct Engine {
    volatile int state[60000];
} Engine;

static __attribute__((noipa)) int run_engine(void)
{
#ifdef FIXED
    static
#endif
        Engine engine;
    engine.state[0] = 7;
    return engine.state[0];
}

int main(void)
{
    printf("%d\n", run_engine());
    return 0;
}
