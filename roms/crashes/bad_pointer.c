/* Misuses a pointer in the way that argv[1] names. With no argument, uses each one properly. */
// rom: armel armhf arm64 3ds -O1 -fno-inline
#include <stdint.h>
#include <string.h>

typedef int Callback(void);

static const int limits[4] = {1, 2, 3, 4};
static int counters[4];

static int answer(void)
{
    return 0;
}

static int call(Callback *volatile callback)
{
    return callback() + 1;
}

static int load(const int *volatile pointer)
{
    return *pointer;
}

static int store(int *volatile pointer)
{
    return *pointer = 5;
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    const int *text = NULL;
    memset(&text, 'D', sizeof text);
    if (strcmp(way, "null-call") == 0)
        return call(NULL);
    if (strcmp(way, "data-call") == 0)
        return call((Callback *)counters);
    if (strcmp(way, "constant") == 0)
        return store((int *)&limits[2]);
    if (strcmp(way, "text") == 0)
        return load(text);
    if (strcmp(way, "library") == 0)
        return (int)strlen(argv[argc]) + 1;
    return call(answer) + load(&limits[2]) + store(&counters[2]) - 9;
}
