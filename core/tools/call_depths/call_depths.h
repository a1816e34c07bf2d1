/*
 * Tells a fuzzer how deep each call was made in one run, which shows a recursion long before it
 * sets the stack's peak. On request it also tells which span of the input each call consumed.
 */
#pragma once

#include "core/machine/tool.h"

/* The machine must be created with it. */
extern const ToolType call_depths_tool;

/* All calls of one function from one place. Each way round a recursion has its own. */
typedef struct CallSite {
    uint64_t id; /* never 0 */
    GuestAddr function;
    const Stack *stack; /* of the deepest; good until the machine is reset */
    uint64_t depth;     /* the bytes of that stack in use above the function that made the call */
    uint64_t levels;    /* the most that were open at once */
    uint64_t function_levels; /* the same for calls of its function from anywhere */
    uint64_t open;
    bool is_on_cycle; /* it led from a function to another call of the same */
} CallSite;

/* The first and last bytes of the input that one call read, with all that it called. */
typedef struct InputSpan {
    GuestAddr function;
    size_t start, end;
    bool is_reentry; /* another call of the function was open */
} InputSpan;

/* Forgets the run before. A run in which it does not listen is faster, and shows no calls. */
void call_depths_begin(Tool *tool, bool listens);
/* Those of this run, as an stb_ds array that belongs to the tool. */
const CallSite *call_depths_sites(const Tool *tool);
/* NULL if this run has made no call there. */
const CallSite *call_depths_find(const Tool *tool, uint64_t id);
/* How many different functions all runs together have called, and whether they include this one. */
size_t call_depths_known(const Tool *tool);
bool call_depths_knows(const Tool *tool, GuestAddr function);

/*
 * Has the next runs follow their reads of `input`, wherever the program has copied it. An input of
 * NULL ends that. All code is translated again at the start and at the end, so work in batches.
 */
void call_depths_follow(Tool *tool, Bytes input);
/* After such a run: the calls that read any of it, inner ones first. It belongs to the tool. */
const InputSpan *call_depths_input_spans(Tool *tool);
