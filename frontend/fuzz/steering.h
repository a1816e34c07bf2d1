/*
 * Steers the searches towards depth that no run has reached yet. The binary says how much stack
 * lies beyond each call, so an input that ran the caller deserves more effort than others. So does
 * an input that went once round a recursion that no nesting has taken far.
 */
#pragma once

#include "core/program/code/call_graph.h"
#include "frontend/fuzz/target.h"

enum {
    EXAMPLES_PER_SITE = 8
};

/* A call that lies on a recursion, and some short inputs that make it. */
typedef struct RecursiveSite {
    uint64_t key;
    Bytes examples[EXAMPLES_PER_SITE];
    size_t examples_seen, shortest;
    uint64_t effort;
    bool is_exhausted;
} RecursiveSite;

typedef struct Steering {
    RecursiveSite *sites; /* an stb_ds map */
    CallGraph *graph;
    struct {
        GuestAddr key;
        unsigned value;
    } * uses; /* how often each function has made an input promising; an stb_ds map */
} Steering;

/* Whether the latest run came within one call of much stack that no run has used. */
bool steering_is_promising(Steering *steering, const FuzzTarget *target);

/* Takes the input of the latest run as an example of its recursions. Its bytes must stay. */
void steering_add_example(Steering *steering, const FuzzTarget *target, Bytes input);
/* An example of a recursion that has had little effort. It is empty if there is none. */
Bytes steering_pick_example(Steering *steering, uint64_t *random);
/* Says that a nesting has taken this call to a limit. */
void steering_mark_exhausted(Steering *steering, uint64_t site);
bool steering_is_exhausted(Steering *steering, uint64_t site);
