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
    /* The last test of a recursion whose value moves steadily away from its limit; or 0. */
    uint64_t receding_test;
} Iteration;

/*
 * `heads` is an stb_ds array of the moments at which iterations began. This joins as many of the
 * last ones as it takes to find one that every later one must repeat. If there is none, it gives
 * false and the last one.
 */
bool find_endless_iteration(Past *past, const uint64_t *heads, Iteration *iteration);
