/* The part of an entry that leads to the caller at all: the CFA and the return address. */
#pragma once

#include "core/program/unwind/tables.h"

typedef struct OutlineRow {
    Rule cfa, link;
    unsigned link_column;
    bool is_call_frame; /* not a signal's frame, the outermost one, or a change of context */
} OutlineRow;

/* The arrays are stb_ds arrays, in step with each other. */
typedef struct Outline {
    Span *spans;
    OutlineRow *rows;
    const char *fault; /* as from unwind_rows */
} Outline;

Outline outline_of(UnwindTables *tables, TableKind kind, const Span *entry, Arch arch);
void outline_free(Outline *outline);

/* NULL if it has no row for a call frame there. */
const OutlineRow *outline_at(const Outline *outline, GuestAddr pc);

/* Whether it leaves the return address in LR, which a call overwrites. */
bool outline_relies_on_link(const OutlineRow *row, Arch arch);

/* The C library's functions that leave their frame for another, and so have no one caller. */
bool function_changes_context(const char *name);
