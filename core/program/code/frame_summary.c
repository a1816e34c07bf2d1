/*
 * Turns a walk through a function, which gives what is likely, into figures that are safe for a
 * bound. Wherever the walk has lost track of SP, or paths may differ in depth, the depth is taken
 * to be the sum of everything that the function ever pushes. A loop that pushes has no bound.
 */
#include "core/program/code/frame_summary.h"

#include "core/arch/features.h"
#include "core/base/containers.h"

enum {
    ARM_FRAME_POINTER = 11,
    THUMB_FRAME_POINTER = 7,
    A64_FRAME_POINTER = 29,
    LONGEST_PROBE_LOOP = 16, /* in bytes */
    RECENT = 3,              /* instructions in which a jump's target is computed from a table */
};

#define UNKNOWN_DEPTH UINT64_MAX
#define THUMB_BX_PC 0x4778

/* The latest load from a fixed place, while its register is unchanged. */
typedef struct FixedLoad {
    unsigned rd;
    GuestAddr slot;
} FixedLoad;

/* The state before one instruction. */
typedef struct StackState {
    uint64_t pushed; /* by all that come before it */
    int64_t depth;
    bool depth_known;
} StackState;

/* What tells a frame of one size from one that grows, as with alloca of a constant in a loop. */
typedef struct GrowthCheck {
    StackState *states;       /* by halfword */
    GuestAddr sp_compare;     /* the latest */
    GuestAddr deeper_jump;    /* a backward jump that arrives deeper than the walk did, or 0 */
    GuestAddr jump_over_push; /* a backward jump across a push, or 0 */
    bool returns, restores_sp;
} GrowthCheck;

static bool is_padding(const Instruction *instruction)
{
    static const uint32_t nops[] = {0,      0xd503201f, 0xe1a00000, 0xe320f000,
                                    0xbf00, 0x46c0,     0xf3af8000};
    for (size_t i = 0; i < COUNT_OF(nops); i++) {
        if (instruction->encoding == nops[i])
            return true;
    }
    return false;
}

/* `earlier` has the encodings before it, the latest first. */
static bool is_switch(const Instruction *instruction, const uint32_t earlier[RECENT])
{
    const uint32_t encoding = instruction->encoding;
    if (instruction->isa == ISA_ARM) /* add pc, pc, rN, lsl #n; ldr pc, [pc, rN, lsl #2] */
        return ((encoding & 0x0ffff070) == 0x008ff000 && encoding & 0xf80) ||
               (encoding & 0x0ffffff0) == 0x079ff100;
    if (instruction->isa == ISA_THUMB) /* tbb and tbh; add rN, rM and then bx rN */
        return (encoding & 0xffffffe0) == 0xe8dff000 ||
               ((encoding & 0xffffff87) == 0x4700 && earlier[0] >> 8 == 0x44 &&
                bits_of(earlier[0], 6, 3) != 15 &&
                bits_of(earlier[0], 2, 0) == bits_of(encoding, 6, 3));
    for (size_t i = 0; i < RECENT; i++) { /* add xN, xM, a register times four; and then br xN */
        const bool scales =
            (earlier[i] & 0xffe01c00) == 0x8b200800 || (earlier[i] & 0xffe0fc00) == 0x8b000800;
        if (scales && bits_of(earlier[i], 4, 0) == bits_of(encoding, 9, 5))
            return true;
    }
    return false;
}

static bool reads_frame_pointer(const Walk *walk)
{
    const unsigned rn = walk->effect.rn;
    return walk->instruction.isa == ISA_A64 ? rn == A64_FRAME_POINTER
                                            : rn == ARM_FRAME_POINTER || rn == THUMB_FRAME_POINTER;
}

/* An epilogue restores SP from the frame pointer. Any other unknown value may lie further down. */
static bool moves_sp_unknowably(const Walk *walk)
{
    const Effect *effect = &walk->effect;
    if (effect->rd != REG_SP)
        return false;
    if (effect->operation != OP_ADD && effect->operation != OP_SUBTRACT)
        return true;
    return walk->registers[effect->rm].kind != VALUE_CONSTANT ||
           (walk->registers[effect->rn].kind != VALUE_STACK && !reads_frame_pointer(walk)) ||
           (effect->conditional && (effect->immediate < 0 || effect->rm != REG_NONE));
}

static void check_growth(GrowthCheck *check, const Walk *walk, uint64_t pushed)
{
    const Effect *effect = &walk->effect;
    const GuestAddr start = walk->function.start, at = walk->instruction.address;
    const GuestAddr target = effect->target & ~(GuestAddr)1;
    check->states[(at - start) / 2] = (StackState){pushed, walk->depth, walk->depth_known};
    check->returns |= effect->control == CONTROL_RETURN;
    check->restores_sp |= effect->rd == REG_SP && reads_frame_pointer(walk);
    if (effect->operation == OP_COMPARE && effect->rn == REG_SP)
        check->sp_compare = at;
    if (effect->control != CONTROL_JUMP || target < start || target > at)
        return;
    const StackState *there = &check->states[(target - start) / 2];
    /* The walk knows where a loop that probes each page of a large frame ends. */
    if (there->pushed == pushed ||
        (check->sp_compare >= target && at - target <= LONGEST_PROBE_LOOP))
        return;
    if (walk->depth_known && there->depth_known && walk->depth > there->depth)
        check->deeper_jump = at;
    if (there->depth || !there->depth_known)
        check->jump_over_push = at;
}

static void note_branch(FrameSummary *summary, const Walk *walk, const uint32_t earlier[RECENT],
                        FixedLoad load)
{
    const Effect *effect = &walk->effect;
    const Instruction *instruction = &walk->instruction;
    const GuestAddr target = instruction->isa == ISA_THUMB && instruction->encoding == THUMB_BX_PC
                                 ? instruction->address + 4
                                 : effect->target & ~(GuestAddr)1;
    const bool is_jump =
        effect->control == CONTROL_JUMP &&
        encoding_flow(instruction->isa, instruction->encoding, earlier[0]) != FLOW_CALL;
    const bool stays = target >= walk->function.start && target < walk->function.end;
    if (effect->control == CONTROL_NEXT || effect->control == CONTROL_RETURN || (is_jump && stays))
        return;
    const GuestAddr slot = effect->operation == OP_LOAD ? (walk->has_operand ? walk->operand : 0)
                           : load.rd == branch_register(instruction) ? load.slot
                                                                     : 0;
    arrput(
        summary->branches,
        ((OutgoingBranch){instruction->address, target, slot,
                          is_jump && walk->depth_known && walk->depth >= 0 ? (uint64_t)walk->depth
                                                                           : UNKNOWN_DEPTH,
                          is_jump, is_jump && !target && is_switch(instruction, earlier)}));
}

FrameSummary frame_summary_of(Walk *walk, const Listing *listing, const Function *function)
{
    FrameSummary summary = {0};
    uint32_t earlier[RECENT] = {0};
    FixedLoad load = {0};
    uint64_t pushed = 0;
    bool lost_track = false, runs_on = false;
    walk_start(walk, listing, function);
    GrowthCheck check = {0};
    const size_t halfwords = (walk->function.end - walk->function.start) / 2 + 1;
    memset(arraddnptr(check.states, halfwords), 0, halfwords * sizeof *check.states);
    while (walk_next(walk)) {
        const Effect *effect = &walk->effect;
        const Instruction *instruction = &walk->instruction;
        const int64_t growth = effect->conditional
                                   ? -(int64_t)effect->sp_change
                                   : (int64_t)-walk->registers[REG_SP].number - walk->depth;
        check_growth(&check, walk, pushed);
        pushed += growth > 0 ? (uint64_t)growth : 0;
        lost_track |= growth > 0 && (!walk->depth_known || effect->conditional);
        if (!summary.variable_at && (walk->frame.variable || moves_sp_unknowably(walk)))
            summary.variable_at = instruction->address;
        note_branch(&summary, walk, earlier, load);
        if (effect->operation == OP_LOAD && walk->has_operand && effect->rd != REG_NONE)
            load = (FixedLoad){effect->rd, walk->operand};
        else if (effect->rd == load.rd || effect->rd == REG_NONE || effect->control != CONTROL_NEXT)
            load = (FixedLoad){0};
        /* A call or a system call at the very end is one that never returns. */
        if (!is_padding(instruction))
            runs_on = !effect_ends_block(effect) && effect->control != CONTROL_CALL &&
                      !encoding_is_svc(instruction->isa, instruction->encoding) &&
                      instruction_kind(instruction->isa, instruction->encoding) != INSTRUCTION_TRAP;
        memmove(earlier + 1, earlier, sizeof earlier - sizeof *earlier);
        earlier[0] = instruction->encoding;
        summary.has_code = true;
    }
    /* Assembly, such as libgcc's, may run on into the next function. */
    if (runs_on)
        arrput(summary.branches, ((OutgoingBranch){walk->instruction.address, function->end, 0,
                                                   UNKNOWN_DEPTH, true, false}));
    /* A function that pops its way out must be equally deep on all paths. Others need not be. */
    const bool paths_may_differ = check.restores_sp || !check.returns;
    if (!summary.variable_at)
        summary.variable_at = check.deeper_jump ?: paths_may_differ ? check.jump_over_push : 0;
    arrfree(check.states);
    summary.frame = lost_track || paths_may_differ ? pushed : walk->frame.bytes;
    for (size_t i = 0; i < arrlenu(summary.branches); i++)
        summary.branches[i].depth = min_u64(summary.branches[i].depth, summary.frame);
    return summary;
}
