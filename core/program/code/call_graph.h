/*
 * Who calls whom in the files that a guest has mapped, with each function's frame, and from those
 * the deepest path below a function. Functions are read when a question first leads to them.
 * Addresses are the guest's, without the Thumb bit.
 */
#pragma once

#include "core/memory/memory.h"
#include "core/program/symbols/symbols.h"

typedef struct CallGraph CallGraph;
typedef struct GraphFunction GraphFunction;

/* Why the code alone does not say how deep a function can go. The most telling come first. */
typedef enum Obstacle {
    OBSTACLE_NONE,
    OBSTACLE_RECURSION,
    OBSTACLE_VARIABLE_FRAME, /* alloca, or SP is loaded from elsewhere */
    OBSTACLE_INDIRECT_CALL,  /* or jump, and no run has shown where it goes */
    OBSTACLE_LAZY_BINDING,   /* a call stub that has the loader look its function up */
    OBSTACLE_UNREADABLE,     /* code that is in no file, or was not told apart from data */
    OBSTACLE_COUNT,
} Obstacle;

typedef struct GraphCall {
    GraphFunction *callee;
    GuestAddr site;
    uint64_t depth; /* the bytes of the caller's frame that are in use then */
    bool is_jump, has_run;
    bool is_indirect; /* and known only from runs */
} GraphCall;

struct GraphFunction {
    GuestAddr start, end;
    uint64_t frame;
    GraphCall *calls; /* an stb_ds array */
    bool is_runtime;  /* part of the C or C++ library or the loader, by its file or its name */
    bool is_stub;     /* in a procedure linkage table */
    bool has_run, has_variable_frame, has_unknown_call;
    Obstacle obstacle;
    GuestAddr obstacle_at;

    /* It goes round no recursion, and is a bound only if no function on the way has an obstacle. */
    uint64_t deepest;
    const GraphFunction *next;  /* on that path, or NULL */
    const GraphFunction *cycle; /* the same for all functions of one recursion; else NULL */
    bool leads_to_recursion;
};

/* A call, or an indirect jump. */
typedef struct SeenCall {
    GuestAddr site, target;
} SeenCall;

/* What runs have shown. The arrays are stb_ds arrays, in any order. */
typedef struct RunFacts {
    GuestMemory *memory; /* where the loader has bound calls between files */
    SeenCall *transfers;
    GuestAddr *executed; /* each instruction that was translated */
} RunFacts;

/*
 * A call of `abort` or its like is left out unless a run has made one. Without `facts` the graph is
 * only a quick guide, in which runtime libraries take no stack.
 */
CallGraph *call_graph_create(Symbols *symbols, const RunFacts *facts);
void call_graph_destroy(CallGraph *graph);

/* The function that holds `address`, with all that it can lead to worked out. Never NULL. */
const GraphFunction *call_graph_function(CallGraph *graph, GuestAddr address);
/* Adds to an stb_ds array each function that has source lines in the file that holds `address`. */
void call_graph_add_own_functions(CallGraph *graph, GuestAddr address,
                                  const GraphFunction ***functions);
