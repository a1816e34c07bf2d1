// Builds that differ in one way each: only in debug info, or in one function's frame.
// rom again: -DUNUSED
// rom swapped: -DSWAPPED
// rom grown: -DGROWN
#include <stdio.h>

#ifdef SWAPPED
#define COUNTERS odd = 0, sum = 0
#else
#define COUNTERS sum = 0, odd = 0
#endif

#ifdef GROWN
#define LINE_SIZE 5000
#else
#define LINE_SIZE 200
#endif

__attribute__((noinline)) static void show(int value)
{
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "%d", value);
    puts(line);
}

__attribute__((noinline)) static int tally(const volatile char *text)
{
    int COUNTERS;
    sum = text[0];
    odd = text[1] & 1;
    show(sum);
    return odd;
}

int main(int argc, char **argv)
{
    return tally(argv[argc - 1]) > 1;
}
