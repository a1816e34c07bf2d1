/* Examines one iteration of a loop, or one round of a recursion, to see what the next will do. */
#pragma once

#include "core/debug/origin/history/past.h"

/* A key is an address, or this plus an offset in Registers. */
#define REGISTER_KEY ((uint64_t)1 << 63)

typedef struct Iteration {
    uint64_t start, end; /* two moments at the same instruction */
    CallDepth depth;     /* at the start */
    GuestAddr sp;        /* the same */
    uint64_t descent;    /* how much lower SP is at the end; 0 in a loop */
    bool traps, is_interleaved;
    /* A call of the program's own was not examined, and so may return null in a later round. */
    bool has_unexamined_call;
    /* The last test of a recursion whose value moves steadily away from its limit; or 0. */
    uint64_t receding_test;
} Iteration;

/* For two moments of one thread. */
Iteration iteration_between(Past *past, uint64_t start, uint64_t end);

/* Whether every later one must repeat it. */
bool iteration_repeats(Past *past, Iteration *iteration);
