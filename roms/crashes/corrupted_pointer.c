// rom: armel armhf arm64 3ds -O0
// rom fixed: -DFIXED
/* A loop writes one element too far, into a pointer that is used only much later. */
#include <stdio.h>

#ifdef FIXED
#define LIMIT 4
#else
#define LIMIT 5
#endif

static int result;
static struct {
    long counts[4];
    int *target;
} table;

static void reset_counts(long *counts, int limit)
{
    for (int i = 0; i < limit; i++)
        counts[i] = 8;
}

static int square(int n)
{
    return n * n;
}

static int work(int rounds)
{
    int sum = 0;
    for (int i = 0; i < rounds; i++)
        sum ^= square(i % 1000);
    return sum;
}

int main(void)
{
    table.target = &result;
    puts("resetting");
    reset_counts(table.counts, LIMIT);
    int sum = work(500000);
    *table.target = sum;
    return 0;
}
