/* Parses stdin or the file in argv[1]; with ON_THREAD, on a thread with that much stack. */
// rom limited: -DMAX_LEVELS=1000
// rom buggy: -DMAX_LEVELS=20 -DBUGS
// rom threaded: -DON_THREAD=0x40000
// rom dynamic: dynamic -DMAX_LEVELS=20
// rom bytewise: armhf -fno-builtin -DMAX_LEVELS=20
#include "roms/linux/nested.h"

#include <pthread.h>
#include <stdio.h>

static char text[1 << 20];
static size_t size;

static void *parse_text(void *unused)
{
    (void)unused;
    return parse(text, size) ? text : NULL;
}

int main(int argc, char **argv)
{
    FILE *input = argc > 1 ? fopen(argv[1], "rb") : stdin;
    if (!input)
        return 2;
    size = fread(text, 1, sizeof text, input);
    void *parsed = NULL;
#ifdef ON_THREAD
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, ON_THREAD);
    pthread_create(&thread, &attributes, parse_text, NULL);
    pthread_join(thread, &parsed);
#else
    parsed = parse_text(NULL);
#endif
    puts(parsed ? "good" : "bad");
    return !parsed;
}
