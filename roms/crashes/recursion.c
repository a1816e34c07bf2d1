/* Recursion through three functions, in no fixed order, to the depth in argv[1] or without end. */
// rom: -O1 -fno-inline -fno-optimize-sibling-calls
#include <stdlib.h>

static int parse_value(long depth);

static int parse_array(long depth)
{
    return parse_value(depth - 1) + 1;
}

static int parse_object(long depth)
{
    return parse_value(depth - 1) + 2;
}

static int parse_value(long depth)
{
    if (depth == 0)
        return 0;
    if (((unsigned)depth * 2654435761U) >> 31)
        return parse_array(depth) + 3;
    return parse_object(depth) + 4;
}

int main(int argc, char **argv)
{
    return parse_value(argc > 1 ? strtol(argv[1], NULL, 10) : -1) < 0;
}
