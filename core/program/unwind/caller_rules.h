/* The part of an entry that leads to the caller at all: the CFA and the return address. */
#pragma once

#include "core/program/unwind/tables.h"

typedef struct CallerRule {
    Rule cfa, link;
    unsigned link_column;
    bool is_call_frame; /* not a signal's frame, the outermost one, or a change of context */
} CallerRule;

/* The arrays are stb_ds arrays, in step with each other. */
typedef struct CallerRules {
    Span *spans;
    CallerRule *rows;
    const char *fault; /* as from unwind_rows */
} CallerRules;

CallerRules caller_rules_of(UnwindTables *tables, TableKind kind, const Span *entry, Arch arch);
void caller_rules_free(CallerRules *caller_rules);

/* NULL if it has no row for a call frame there. */
const CallerRule *caller_rule_at(const CallerRules *caller_rules, GuestAddr pc);

/* Whether it leaves the return address in LR, which a call overwrites. */
bool caller_rule_relies_on_link(const CallerRule *row, Arch arch);

/* The C library's functions that leave their frame for another, and so have no one caller. */
bool function_changes_context(const char *name);
