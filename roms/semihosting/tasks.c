/* Does the task that its arguments name, through the C library. Some tasks are mistakes. */
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int initialised = 42;
static volatile int zero;

__attribute__((noinline)) static int descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile char frame[200];
    frame[0] = (char)depth;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

__attribute__((noinline)) static void store(int *volatile place)
{
    *place = 1; // NOLINT(clang-analyzer-core.NullDereference)
}

__attribute__((noinline)) static void insist(int value)
{
    assert(value == 1);
}

static int copy(FILE *from, FILE *to)
{
    if (!from || !to)
        return errno;
    for (int byte; (byte = fgetc(from)) != EOF && byte != '$';)
        fputc(byte, to);
    return fflush(to);
}

static int fill_block(int size)
{
    volatile char *block = malloc(24);
    for (int i = 0; block && i < size; i++)
        block[i] = 1;
    free((void *)block);
    return 0;
}

static int perform(const char *task, const char *operand)
{
    const int number = (int)strtol(operand, NULL, 10);
    if (strcmp(task, "hello") == 0) {
        printf("hello %s %d %.2f\n", operand, initialised++, 1.25 + zero);
        return number;
    }
    if (strcmp(task, "read") == 0)
        return copy(fopen(operand, "r"), stdout);
    if (strcmp(task, "write") == 0)
        return copy(stdin, fopen(operand, "w"));
    if (strcmp(task, "remove") == 0)
        return remove(operand) != 0;
    if (strcmp(task, "fill") == 0)
        return fill_block(number);
    if (strcmp(task, "descend") == 0)
        zero = descend(number);
    else if (strcmp(task, "store") == 0)
        store(number ? &initialised : NULL);
    else if (strcmp(task, "insist") == 0)
        insist(number);
    else
        while (strcmp(task, "chatter") == 0)
            puts(operand);
    return 0;
}

/* picolibc puts a name of its own before the command line, so these count from the end. */
int main(int argc, char **argv)
{
    const int status = argc < 3 ? 99 : perform(argv[argc - 2], argv[argc - 1]);
    exit(status);
}
