/* Repeatable input for the benchmark programs, and the checksum that each of them prints. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* The program's argument, if it has one. Floating point in software needs fewer rounds. */
static inline long rounds_or(long usual, int argc, char **argv)
{
    return argc > 1 ? strtol(argv[1], NULL, 10) : usual;
}

static inline uint32_t next_random(void)
{
    static uint32_t state = 2463534242U;
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

static inline uint32_t fold(uint32_t checksum, uint32_t value)
{
    return (checksum ^ value) * 16777619U;
}

static inline int finish(uint32_t checksum)
{
    return printf("%08x\n", (unsigned)checksum) < 0;
}
