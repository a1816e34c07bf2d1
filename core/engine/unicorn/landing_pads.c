/* Checks that indirect branches into guarded pages reach an instruction that accepts them. */
#include "core/engine/unicorn/internals.h"

#include "core/engine/unicorn/decode.h"
#include "core/engine/unicorn/landing_pads.h"
#include "core/engine/unicorn/replacements.h"

/* Targets that have passed, each with its BranchType in the low bits. */
static uint64_t accepted[512];

static bool is_guarded(GuestAddr address)
{
    const Region *region = mem_region_at(engine.config.memory, address);
    return region && (region->permissions & PERM_GUARDED);
}

void landing_pads_page_changed(GuestAddr page)
{
    if (engine.has_guarded_pages) {
        memset(accepted, 0, sizeof accepted);
    } else if (engine_has(FEATURE_BTI) && is_guarded(page)) {
        engine.has_guarded_pages = true;
        memset(accepted, 0, sizeof accepted);
        blocks_invalidate_all();
    }
}

static bool accepts(uint32_t encoding, BranchType type)
{
    enum {
        EITHER = 1 << BRANCH_THROUGH_VENEER,
        CALLS = EITHER | 1 << BRANCH_CALL,
        JUMPS = EITHER | 1 << BRANCH_JUMP,
    };
    static const struct {
        uint32_t mask, bits;
        unsigned types;
    } pads[] = {
        {0xffffffff, 0xd503245f, CALLS},         /* bti c */
        {0xffffffff, 0xd503249f, JUMPS},         /* bti j */
        {0xffffffff, 0xd50324df, CALLS | JUMPS}, /* bti jc */
        {0xffffffbf, 0xd503233f, CALLS},         /* paciasp and pacibsp, as Linux sets a core up */
        {0xffe0001f, 0xd4200000, CALLS | JUMPS}, /* brk and hlt, whose own traps come first */
        {0xffe0001f, 0xd4400000, CALLS | JUMPS},
    };
    for (size_t i = 0; i < COUNT_OF(pads); i++) {
        if ((encoding & pads[i].mask) == pads[i].bits)
            return pads[i].types >> type & 1;
    }
    return false;
}

/* Returns `type` if the target refuses such a branch, and otherwise 0. */
static uint64_t refusal(GuestAddr target, uint64_t type)
{
    uint64_t *entry = &accepted[target / 4 % COUNT_OF(accepted)];
    if (*entry == (target | type))
        return 0;
    uint32_t encoding = 0;
    GuestAddr untagged = extract64(target, 0, 56);
    if (is_guarded(untagged) &&
        mem_peek(engine.config.memory, untagged, &encoding, sizeof encoding) &&
        !accepts(encoding, (BranchType)type))
        return type;
    *entry = target | type;
    return 0;
}

void landing_pads_check_branch(const DecodedInstruction *instruction, bool native)
{
    /* br and blr, with or without authentication */
    uint32_t encoding = instruction->encoding;
    if (!engine.has_guarded_pages || (encoding & 0xfedff000) != 0xd61f0000)
        return;
    TCGContext *tcg = unicorn.tcg;
    unsigned number = extract32(encoding, 5, 5);
    bool is_veneer = number == 16 || number == 17 || !is_guarded(key_pc(instruction->key));
    BranchType type = extract32(encoding, 21, 1) ? BRANCH_CALL
                      : is_veneer                ? BRANCH_THROUGH_VENEER
                                                 : BRANCH_JUMP;
    TCGOp *mark = tcg_last_op(tcg);
    /* No temporary of this kind is in use among the operations that these will precede. */
    TCGv_i64 refused = tcg_temp_local_new_i64(tcg);
    tcg_gen_andi_i64(tcg, refused, a64_register(number),
                     extract32(encoding, 11, 1) ? (int64_t)~A64_SIGNATURE_MASK : -1);
    emit_helper_call(refusal, refused, refused, scratch_value(type));
    if (native)
        emit_requirement(refused, UINT64_MAX);
    /* The target is read before `blr x30` changes it, and BTYPE is set once nothing can fault. */
    move_ops_before(mark, QTAILQ_NEXT(instruction->start, link));
    if (!native)
        tcg_gen_st32_i64(tcg, refused, tcg->cpu_env, offsetof(CPUARMState, btype));
    scratch_free();
}

bool landing_pad_is_missing(Registers *regs)
{
    if (refusal(regs->pc, registers_branch_type(regs)))
        return true;
    regs->status &= ~(uint32_t)PSTATE_BRANCH_TYPE;
    return false;
}
