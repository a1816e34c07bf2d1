// A thread with a 200,000-byte frame, which fits glibc's default stack and not musl's. argv[1] may
// give the size to ask for, and with argv[2] the program supplies that stack itself.
// rom musl: musl
#include "check.h"

static __attribute__((noipa)) void decode_packet(void)
{
    volatile char samples[200000];
    samples[0] = 1;
    samples[sizeof samples - 1] = samples[0];
}

static void *play(void *unused)
{
    decode_packet();
    return unused;
}

int main(int argc, char **argv)
{
    static _Alignas(16) char arena[1 << 20];
    const size_t size = argc > 1 ? strtoul(argv[1], NULL, 0) : 0;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    if (argc > 2)
        CHECK(pthread_attr_setstack(&attributes, arena + sizeof arena - size, size) == 0);
    else if (size)
        CHECK(pthread_attr_setstacksize(&attributes, size) == 0);
    CHECK(pthread_create(&thread, &attributes, play, NULL) == 0);
    join(thread);
    return 0;
}
