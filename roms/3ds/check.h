/* For ROMs that check their own results. */
#pragma once

#include "roms/3ds/runtime/ctr.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void check_equal(u32 actual, u32 expected, const char *what, int line)
{
    if (actual != expected) {
        fprintf(stderr, "line %d: %s is %#lx, not %#lx\n", line, what, (unsigned long)actual,
                (unsigned long)expected);
        exit(1);
    }
}

#define EQUAL(actual, expected) check_equal((u32)(actual), (u32)(expected), #actual, __LINE__)
#define CHECK(condition) EQUAL(!!(condition), true)
#define OK(result) EQUAL(result, 0)

typedef struct Part {
    const char *name;
    void (*run)(char **arguments);
} Part;

/* clang-format off */
#define PART(function) {#function, function}
/* clang-format on */

/* A main function that runs the part which its first argument names, and passes on the rest. */
#define RUN_PARTS(...)                                                                             \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const Part parts[] = {__VA_ARGS__};                                                 \
        for (size_t i = 0; argc > 1 && i < sizeof parts / sizeof *parts; i++) {                    \
            if (strcmp(argv[1], parts[i].name) == 0) {                                             \
                parts[i].run(argv + 2);                                                            \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 2;                                                                                  \
    }

#define DEFINE_PART(name) static void name(char **arguments __attribute__((unused)))

static inline u32 milliseconds_since(u64 tick)
{
    return (svcGetSystemTick() - tick) * 1000 / TICKS_PER_SECOND;
}
