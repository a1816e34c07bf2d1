/*
 * Reads a freed block, unless it has an argument. It uses so little of the C library that the
 * allocator is only ever jumped to, and `localtime` links in code that resembles `aligned_alloc`.
 */
// rom: armel armhf arm64 musl -s
#include <stdlib.h>
#include <time.h>

int main(int count, char **words)
{
    (void)words;
    const time_t epoch = 0;
    volatile int *volatile year = malloc(sizeof *year);
    *year = localtime(&epoch)->tm_year;
    if (count == 1)
        free((int *)year);
    const int status = *year < 69; // NOLINT(clang-analyzer-unix.Malloc): the mistake
    if (count > 1)
        free((int *)year);
    return status;
}
