/* What the two checks of unwinding share. */
#pragma once

#include "core/machine/findings/finding.h"
#include "core/program/code/effect.h"
#include "core/program/symbols/module.h"
#include "core/tools/unwinding/unwinding.h"

/* A thread that is about to execute an instruction of some module. */
typedef struct CheckPosition {
    Machine *machine;
    const GuestThread *thread;
    Module *module;
    GuestAddr bias;
    bool at_call;
    OpenCall call; /* the truth: how the current function was called */
} CheckPosition;

enum {
    THUMB_FP = 7,
    ARM_FP = 11,
    ARM_IP = 12,
    A64_FP = 29
};

static inline unsigned frame_pointer_of(InstructionSet isa)
{
    return isa == ISA_A64 ? A64_FP : isa == ISA_THUMB ? THUMB_FP : ARM_FP;
}

bool effect_changes_frame(const Effect *effect, InstructionSet isa);

/* Reads guest code from `address` on. False at `end`, or where it is not mapped. */
bool position_next_effect(const CheckPosition *position, GuestAddr *address, GuestAddr end,
                          Effect *effect);

/* Whether the word at `address` is the true return address. */
bool position_finds_return_address(const CheckPosition *position, GuestAddr address);

/* A finding with the moment's call chain and instruction. */
Finding *position_finding(const CheckPosition *position, FindingKind kind);

typedef struct CfiCheck CfiCheck;
CfiCheck *cfi_check_create(void);
void cfi_check_destroy(CfiCheck *check);
void cfi_check_visit(CfiCheck *check, const CheckPosition *position);

typedef struct FramePointerCheck FramePointerCheck;
FramePointerCheck *frame_pointer_check_create(void);
void frame_pointer_check_destroy(FramePointerCheck *check);
void frame_pointer_check_visit(FramePointerCheck *check, const CheckPosition *position);

/* Whether the frame pointer leads to the true return address. */
bool has_frame_record(const CheckPosition *position);
