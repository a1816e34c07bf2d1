/* Follows unwind rules through a thread's registers and memory. */
#pragma once

#include "core/memory/memory.h"
#include "core/program/symbols/symbols.h"
#include "core/program/unwind/rules.h"

typedef struct UnwindScope {
    Arch arch;
    GuestMemory *memory;
    const Registers *regs;
} UnwindScope;

uint64_t column_value(const Registers *regs, Arch arch, unsigned column);

/* Each is false if the rule is undefined or cannot be followed. */
bool rule_cfa(const UnwindScope *scope, const Rule *rule, GuestAddr *cfa);
bool rule_value(const UnwindScope *scope, const Rule *rule, unsigned column, GuestAddr cfa,
                uint64_t *value);

/* Start with a thread's registers and `interrupted` true. */
typedef struct UnwindFrame {
    Registers regs;   /* in a caller, only those that a call preserves mean anything */
    bool interrupted; /* its PC is the next instruction to run, rather than a return address */
} UnwindFrame;

/* Turns a frame into its caller's. False, with the frame unchanged, where the tables end. */
bool unwind_step(Symbols *symbols, GuestMemory *memory, Arch arch, UnwindFrame *frame);
