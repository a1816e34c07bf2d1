/* Follows each value of an instruction to the register or the memory that it is a plain copy of. */
#include "core/engine/definedness/moves.h"

#include "core/engine/definedness/shadow.h"

enum {
    MOST_MOVES = 34
};

typedef enum PlaceKind {
    PLACE_DEFINED, /* the value is computed from `needed` registers only */
    PLACE_REG,
    PLACE_MEMORY,
} PlaceKind;

/* The low `size` bytes of a register, or that many bytes at an offset from the first access. */
typedef struct Place {
    uint8_t kind, size;
    uint16_t number;
} Place;

typedef struct Move {
    Place to, from;
} Move;

/* A register that has a share in the bits of `dirty` that change. */
typedef struct Summand {
    uint8_t reg;
    uint8_t bits[2]; /* the numbers of those for its two halves */
} Summand;

struct Moves {
    uint64_t needed;  /* bits of `dirty` that must be clear */
    uint64_t changed; /* bits of `dirty` */
    unsigned count, summand_count;
    Move all[MOST_MOVES];
    Summand summands[MOST_MOVES];
};

typedef struct CopyAnalysis {
    Moves moves;
    uint16_t offset;
    Place slots[MOST_SLOTS];
} CopyAnalysis;

static Place narrowed(Place place, unsigned size)
{
    place.size = (uint8_t)min_u64(place.size, size);
    return place;
}

static bool add_move(Moves *moves, Place to, Place from)
{
    if (moves->count == MOST_MOVES)
        return false;
    moves->all[moves->count++] = (Move){to, from};
    return true;
}

static bool compute_with(CopyAnalysis *analysis, unsigned slot)
{
    const Place *place = &analysis->slots[slot];
    if (place->kind == PLACE_REG)
        analysis->moves.needed |= dirty_bits(place->number, UINT64_MAX);
    return place->kind != PLACE_MEMORY;
}

static bool follow_access(CopyAnalysis *analysis, const Step *step)
{
    const MemOp memop = get_memop((TCGMemOpIdx)step->constants[0]);
    const Place memory = {PLACE_MEMORY, (uint8_t)memop_size(memop), analysis->offset};
    analysis->offset += memory.size;
    if (memop & (MO_SIGN | MO_BSWAP) || !compute_with(analysis, step->slots[1]))
        return false;
    if (!step->results)
        return add_move(&analysis->moves, memory, analysis->slots[step->slots[0]]);
    analysis->slots[step->slots[0]] = memory;
    return true;
}

static bool follow_field(CopyAnalysis *analysis, const OpList *ops, const Step *step)
{
    const unsigned reg = reg_at(step->constants[0]);
    const bool is_on_cpu =
        ops->preset_count == 1 && !ops->presets[0].field && step->slots[1] == ops->presets[0].slot;
    if (!is_on_cpu || !is_vector_reg(reg) || step->constants[0] % 8 || step->field.is_signed ||
        step->opcode == INDEX_op_dupm_vec || (step->field.writes && step->field.size < 8))
        return false;
    for (unsigned half = 0; half * 8 < step->field.size; half++) {
        Place *value = &analysis->slots[step->slots[0] + half];
        if (step->field.writes)
            analysis->slots[reg + half] = *value;
        else
            *value = narrowed(analysis->slots[reg + half], step->field.size);
    }
    return true;
}

static bool follow_step(CopyAnalysis *analysis, const OpList *ops, const Step *step)
{
    Place *result = &analysis->slots[step->slots[0]];
    switch (step->opcode) {
    case INDEX_op_qemu_ld_i32:
    case INDEX_op_qemu_ld_i64:
    case INDEX_op_qemu_st_i32:
    case INDEX_op_qemu_st_i64:
        return follow_access(analysis, step);
    case INDEX_op_mov_i64:
        *result = analysis->slots[step->slots[1]];
        return true;
    case INDEX_op_mov_i32:
    case INDEX_op_ext32u_i64:
    case INDEX_op_extu_i32_i64:
    case INDEX_op_extrl_i64_i32:
        *result = narrowed(analysis->slots[step->slots[1]], 4);
        return true;
    case INDEX_op_dupi_vec:
        result[0] = result[1] = (Place){0};
        return true;
    default:
        if (step->field.size)
            return follow_field(analysis, ops, step);
        if (step->opcode >= NB_OPS || step->opcode == INDEX_op_call || step->results != 1 ||
            step->halves)
            return false;
        for (unsigned i = 1; i <= step->operands; i++) {
            if (!compute_with(analysis, step->slots[i]))
                return false;
        }
        *result = (Place){0};
        return true;
    }
}

static bool add_summands(Moves *moves, const OpList *ops)
{
    for (const Move *move = moves->all; move < moves->all + moves->count; move++)
        moves->changed |= move->to.kind == PLACE_REG ? dirty_bits(move->to.number, UINT64_MAX) : 0;
    for (unsigned i = 0; i < ops->reg_count; i++) {
        const uint64_t low = dirty_bits(ops->regs[i], UINT32_MAX);
        const uint64_t high = dirty_bits(ops->regs[i], ~(uint64_t)UINT32_MAX);
        if (!((low | high) & moves->changed))
            continue;
        if (moves->summand_count == MOST_MOVES)
            return false;
        moves->summands[moves->summand_count++] =
            (Summand){ops->regs[i], {(uint8_t)ctz64(low), (uint8_t)ctz64(high)}};
    }
    return true;
}

const Moves *moves_create(const OpList *ops)
{
    if (ops->jumps || (ops->loads && ops->stores) || ops->dirty & dirty_bits(REG_N, UINT64_MAX))
        return NULL;
    CopyAnalysis analysis = {0};
    for (unsigned reg = 0; reg < SHADOW_REGISTERS; reg++)
        analysis.slots[reg] = (Place){PLACE_REG, 8, (uint16_t)reg};
    for (unsigned i = 0; i < ops->step_count; i++) {
        if (!follow_step(&analysis, ops, &ops->steps[i]))
            return NULL;
    }
    if (!compute_with(&analysis, sp_reg()))
        return NULL;
    for (unsigned i = 0; i < ops->reg_count; i++) {
        const Place reg = {PLACE_REG, 8, ops->regs[i]};
        const Place *value = &analysis.slots[reg.number];
        if (memcmp(value, &reg, sizeof reg) != 0 && !add_move(&analysis.moves, reg, *value))
            return NULL;
    }
    if (!add_summands(&analysis.moves, ops))
        return NULL;
    return memcpy(blocks_alloc(sizeof analysis.moves), &analysis.moves, sizeof analysis.moves);
}

bool moves_make(const Moves *moves, GuestAddr address)
{
    RegisterShadows *registers = current_shadows.registers;
    if (current_shadows.dirty & moves->needed)
        return false;
    uint64_t masks[MOST_MOVES];
    UndefinedOrigin origins[MOST_MOVES];
    for (unsigned i = 0; i < moves->count; i++) {
        const Place from = moves->all[i].from;
        masks[i] = origins[i] = 0;
        if (from.kind == PLACE_MEMORY) {
            masks[i] = shadow_load(address + from.number, from.size, &origins[i]);
        } else if (from.kind == PLACE_REG) {
            masks[i] = registers->undefined[from.number] & low_mask(8U * from.size);
            origins[i] = registers->origins[from.number];
        }
    }
    for (unsigned i = 0; i < moves->count; i++) {
        const Place to = moves->all[i].to;
        if (to.kind == PLACE_MEMORY) {
            shadow_store(address + to.number, to.size, masks[i], origins[i]);
        } else {
            registers->undefined[to.number] = masks[i];
            registers->origins[to.number] = origins[i];
        }
    }
    uint64_t dirty = current_shadows.dirty & ~moves->changed;
    for (const Summand *each = moves->summands; each < moves->summands + moves->summand_count;
         each++) {
        const uint64_t undefined = registers->undefined[each->reg];
        dirty |= (uint64_t)((uint32_t)undefined != 0) << each->bits[0] |
                 (uint64_t)(undefined >> 32 != 0) << each->bits[1];
    }
    registers->dirty = current_shadows.dirty = dirty;
    return true;
}
