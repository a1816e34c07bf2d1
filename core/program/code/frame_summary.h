/* What one function does to the stack and where it leads, erring on the deep side. */
#pragma once

#include "core/program/code/walk.h"

/* A place where control leaves the function. Addresses are the file's own. */
typedef struct OutgoingBranch {
    GuestAddr site;
    GuestAddr target; /* 0 if a register or memory gives it */
    GuestAddr slot;   /* the fixed place that it has just been loaded from, or 0 */
    uint64_t depth;   /* of the stack there, at most */
    bool is_jump;
    bool is_switch; /* an indirect jump that compilers use only for a table of cases */
} OutgoingBranch;

typedef struct FrameSummary {
    uint64_t frame;        /* at most, unless it is variable */
    GuestAddr variable_at; /* an instruction that moves SP by an unknown amount, or 0 */
    bool has_code;
    OutgoingBranch *branches; /* in address order; an stb_ds array for the caller to free */
} FrameSummary;

FrameSummary frame_summary_of(Walk *walk, const Listing *listing, const Function *function);
