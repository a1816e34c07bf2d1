/* A call chain as a report shows it: named, with inlined calls, and with recursion folded. */
#pragma once

#include "core/machine/stack/stack.h"
#include "core/program/symbols/symbols.h"

/* One row: every open call from one place within one recursion. It owns its strings. */
typedef struct BacktraceFrame {
    GuestAddr pc;
    SourcePlace place;
    uint64_t frame_bytes; /* of the largest of its calls; 0 in an inlined call */
    uint64_t total_bytes;
    uint64_t repeat;
    unsigned cycle;   /* shared by the rows of one recursion through several places; else 0 */
    bool interrupted; /* by the signal whose handler the rows before it show */
} BacktraceFrame;

typedef struct Backtrace {
    BacktraceFrame *frames; /* innermost first; an stb_ds array */
    uint64_t omitted;       /* outer calls that were left out to bound its length */
    bool inexact;
} Backtrace;

/* Takes time in proportion to the chain, and names each distinct place once. */
Backtrace backtrace_from_chain(Symbols *symbols, const CallChain *chain);
void backtrace_free(Backtrace *backtrace);

/* Adds an outer row, with copies of its strings. */
void backtrace_append(Backtrace *backtrace, BacktraceFrame frame);
/* For the row that holds what the kernel saved for a handler. */
void frame_name_as_signal(BacktraceFrame *frame);
void backtrace_remove(Backtrace *backtrace, size_t index);

/* The innermost row that is not inlined, or NULL. */
const BacktraceFrame *backtrace_real_frame(const Backtrace *backtrace);
uint64_t backtrace_bytes(const Backtrace *backtrace);

/* Whether any row is in that function, named with or without its parameters. */
bool backtrace_has_function(const Backtrace *backtrace, const char *name);
/* Whether its code comes from a system header or a standard library, by its source path. */
bool frame_is_in_toolchain(const BacktraceFrame *frame);
bool frame_is_in_function(const BacktraceFrame *frame, const char *name);
bool name_is_function(const char *function, const char *name);

/* Whether it has a source line that is not the toolchain's. */
bool frame_is_in_own_source(const BacktraceFrame *frame);
/* The innermost such row, or else the innermost that counts; or NULL. */
const BacktraceFrame *backtrace_blamed_frame(const Backtrace *backtrace, bool skips_innermost);
