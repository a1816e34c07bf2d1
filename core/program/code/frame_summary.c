/*
 * Turns a walk through a function, which gives what is likely, into figures that are safe for a
 * bound. Wherever the walk has lost track of SP, the depth is taken to be the sum of everything
 * that the function ever pushes.
 */
#include "core/program/code/frame_summary.h"

#include "core/arch/features.h"
#include "core/base/containers.h"

enum {
    ARM_FRAME_POINTER = 11,
    THUMB_FRAME_POINTER = 7,
    A64_FRAME_POINTER = 29,
    RECENT = 3, /* instructions in which a jump's target is computed from a table */
};

#define UNKNOWN_DEPTH UINT64_MAX
#define THUMB_BX_PC 0x4778

/* The latest load from a fixed place, while its register is unchanged. */
typedef struct FixedLoad {
    unsigned rd;
    GuestAddr slot;
} FixedLoad;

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

/* An epilogue restores SP from the frame pointer. Any other unknown value may lie further down. */
static bool moves_sp_unknowably(const Walk *walk)
{
    const Effect *effect = &walk->effect;
    const bool from_frame_pointer =
        walk->instruction.isa == ISA_A64
            ? effect->rn == A64_FRAME_POINTER
            : effect->rn == ARM_FRAME_POINTER || effect->rn == THUMB_FRAME_POINTER;
    if (effect->rd != REG_SP)
        return false;
    if (effect->operation != OP_ADD && effect->operation != OP_SUBTRACT)
        return true;
    return walk->registers[effect->rm].kind != VALUE_CONSTANT ||
           (walk->registers[effect->rn].kind != VALUE_STACK && !from_frame_pointer) ||
           (effect->conditional && (effect->immediate < 0 || effect->rm != REG_NONE));
}

static void note_departure(FrameSummary *summary, const Walk *walk, const uint32_t earlier[RECENT],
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
    arrput(summary->departures,
           ((Departure){instruction->address, target, slot,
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
    for (walk_start(walk, listing, function); walk_next(walk);) {
        const Effect *effect = &walk->effect;
        const Instruction *instruction = &walk->instruction;
        const int64_t growth = effect->conditional
                                   ? -(int64_t)effect->sp_change
                                   : (int64_t)-walk->registers[REG_SP].number - walk->depth;
        pushed += growth > 0 ? (uint64_t)growth : 0;
        lost_track |= growth > 0 && (!walk->depth_known || effect->conditional);
        if (!summary.variable_at && (walk->frame.variable || moves_sp_unknowably(walk)))
            summary.variable_at = instruction->address;
        note_departure(&summary, walk, earlier, load);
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
        arrput(summary.departures, ((Departure){walk->instruction.address, function->end, 0,
                                                UNKNOWN_DEPTH, true, false}));
    summary.frame = lost_track ? pushed : walk->frame.bytes;
    for (size_t i = 0; i < arrlenu(summary.departures); i++)
        summary.departures[i].depth = min_u64(summary.departures[i].depth, summary.frame);
    return summary;
}
