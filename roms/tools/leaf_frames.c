// Frame pointers everywhere but in a leaf, which is where a profiler's samples fall.
// rom: -fno-omit-frame-pointer armhf:-marm
// rom fixed: arm64:-mno-omit-leaf-frame-pointer armel:-mapcs-frame armhf:-mapcs-frame
// rom none: -fomit-frame-pointer
#include <stdio.h>

static volatile int sink;

__attribute__((noinline)) static void leaf(int rounds)
{
    for (volatile int i = 0; i < rounds; i++)
        sink += i;
}

__attribute__((noinline)) static int middle(int rounds)
{
    leaf(rounds);
    return sink;
}

int main(int argc, char **argv)
{
    (void)argv;
    printf("%d\n", middle(100 * argc));
    return 0;
}
