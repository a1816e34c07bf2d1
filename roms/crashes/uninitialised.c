/*
 * Uses an uninitialised value in the way that the argument names, on the line marked with that
 * name. The variant `fixed` sets every value first.
 */
// rom: -O1 -w
// rom fixed: -DFIXED
// rom plain: arm64 armhf -O0
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static volatile int sink;

/* Hides a variable from the compiler, which then has to read it from memory. */
APART static void *maybe_set(void *memory, size_t size)
{
#ifdef FIXED
    memset(memory, 0, size);
#endif
    return memory;
}

APART static void *allocate(size_t size)
{
    return maybe_set(malloc(size), size); /* allocation */
}

APART static void act(void)
{
    sink++;
}

APART static void local(void)
{
    int count;
    maybe_set(&count, sizeof count);
    if (count > 3) /* local */
        act();
    sink = 0;
}

APART static int pass_on(void)
{
    struct {
        int set, unset;
    } pair;
    maybe_set(&pair, sizeof pair);
    pair.set = 1;
    return pair.unset + 7;
}

APART static void copied(void)
{
    int *kept = calloc(2, sizeof *kept);
    kept[0] = pass_on();
    memcpy(maybe_set(kept + 1, 0), kept, sizeof *kept + sink);
    if (kept[1] == 9) /* copied */
        act();
    free(kept);
}

APART static void index_(void)
{
    static volatile char table[256];
    unsigned char *bytes = allocate(16);
    sink = table[bytes[5]]; /* index */
    free(bytes);
}

APART static void bit(void)
{
    struct Flags {
        unsigned set : 1, unset : 1, other : 1;
    } volatile *flags = allocate(sizeof *flags);
    flags->set = flags->other = 1;
    if (!flags->set || !flags->other)
        act();
    if (flags->unset) /* bit */
        act();
    free((void *)flags);
}

APART static void real(void)
{
    double *values = allocate(2 * sizeof *values);
    values[0] = 2;
    if (values[0] * values[1] > 1) /* real */
        act();
    free(values);
}

APART static void grown(void)
{
    char *bytes = realloc(calloc(8, 1), 4000);
    maybe_set(bytes + 8, 8);
    if (bytes[7])
        act();
    if (bytes[8]) /* grown */
        act();
    free(bytes);
}

APART static void moved(void)
{
    char *bytes = allocate(64);
    bytes[40] = 0;
    void *neighbour = allocate(64);
    // NOLINTNEXTLINE(bugprone-suspicious-realloc-usage): memory does not run out here
    bytes = realloc(bytes, 4000);
    if (bytes[40])
        act();
    if (bytes[41]) /* moved */
        act();
    free(bytes);
    free(neighbour);
}

APART static void large(void)
{
    char *bytes = allocate(9 << 20);
    bytes[5 << 20] = 0;
    if (bytes[5 << 20])
        act();
    if (bytes[6 << 20]) /* large */
        act();
    free(bytes);
}

APART static void variable(void)
{
    char bytes[sink + 600];
    maybe_set(bytes, sizeof bytes);
    if (bytes[300]) /* variable */
        act();
    sink = 0;
}

APART static void string(void)
{
    char *text = allocate(32);
    memcpy(text, "abc", 3);   // NOLINT(bugprone-not-null-terminated-result): that is the bug
    sink = (int)strlen(text); /* string */
    free(text);
}

APART static void size(void)
{
    unsigned char *count = allocate(1);
    free(maybe_set(malloc(*count), 0)); /* size */
    free(count);
}

APART static void buffer(void)
{
    char *text = allocate(8);
    memcpy(text, "abc", 3); // NOLINT(bugprone-not-null-terminated-result): that is the bug
    int file = open("/dev/null", O_WRONLY);
    writev(file, &(struct iovec){text, 3}, 1);
    write(file, text, 4); /* buffer */
    free(text);
}

APART static void argument(void)
{
    unsigned char *mode = allocate(1);
    sink = access("/", *mode & R_OK); /* argument */
    free(mode);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"local", local},       {"copied", copied}, {"index", index_},      {"bit", bit},
        {"real", real},         {"grown", grown},   {"moved", moved},       {"large", large},
        {"string", string},     {"size", size},     {"variable", variable}, {"buffer", buffer},
        {"argument", argument},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        sink = 0;
        if (count < 2 || strcmp(arguments[1], cases[i].name) == 0)
            cases[i].run();
    }
    return 0;
}
