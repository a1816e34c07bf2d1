/* Decodes one instruction again, and numbers its temporaries. */
#include "core/engine/definedness/op_list.h"

#include "core/engine/definedness/footprint.h"

typedef struct Copier {
    OpList *ops;
    const DecodedInstruction *instruction;
    uint16_t slots[TCG_MAX_TEMPS];
    uint16_t next_slot;
} Copier;

static uint16_t slot_of(Copier *copier, TCGArg argument)
{
    TCGTemp *temp = arg_temp(argument);
    OpList *ops = copier->ops;
    size_t offset = (size_t)temp->mem_offset;
    if (temp->temp_global && !temp->fixed_reg) {
        if (offset == offsetof(CPUARMState, regs[15]) || offset == offsetof(CPUARMState, pc))
            return PC_SLOT;
        if (reg_at(offset) != NO_REG)
            return (uint16_t)reg_at(offset);
        ops->is_exclusive_store |= offset == offsetof(CPUARMState, exclusive_addr);
    }
    uint16_t *slot = &copier->slots[temp_idx(unicorn.tcg, temp)];
    if (*slot)
        return *slot;
    *slot = copier->next_slot;
    copier->next_slot += 2;
    if (temp->temp_global && ops->preset_count < COUNT_OF(ops->presets)) {
        ops->presets[ops->preset_count++] =
            (Preset){*slot, temp->fixed_reg ? NULL : (uint8_t *)unicorn.env + offset};
    }
    return *slot;
}

/* How many steps come before a label, or before the end if the instruction has no such label. */
static unsigned steps_before(const DecodedInstruction *instruction, TCGArg label)
{
    unsigned count = 0;
    for (TCGOp *op = instruction->start; (op = next_in_instruction(instruction, op)); count++) {
        if (op->opc == INDEX_op_set_label && op->args[0] == label)
            break;
    }
    return count;
}

static uint8_t width_of(TCGArg argument)
{
    return arg_temp(argument)->base_type == TCG_TYPE_I32 ? 32 : 64;
}

static uint8_t operand_width(const TCGOp *op, const Step *step)
{
    if (op->opc == INDEX_op_call) {
        unsigned first = step->results;
        first += step->operands > 1 && arg_temp(op->args[first])->fixed_reg;
        return step->operands ? width_of(op->args[first]) : 64;
    }
    /* TCG takes the low half of a 64-bit temporary by a plain 32-bit move. */
    if (op->opc == INDEX_op_mov_i32)
        return 32;
    if ((unsigned)op->opc == OP_FLAGS)
        return op->args[4] ? 64 : 32;
    return step->operands ? width_of(op->args[step->results]) : step->result_width;
}

static Step copy_step(Copier *copier, const TCGOp *op)
{
    Step step = {op->opc, (uint8_t)op_result_count(op), (uint8_t)op_operand_count(op),
                 .field = field_access(op)};
    const unsigned temps = step.results + step.operands;
    for (unsigned i = 0; i < temps; i++)
        step.slots[i] = slot_of(copier, op->args[i]);
    step.result_width = step.results ? width_of(op->args[0]) : 0;
    step.width = operand_width(op, &step);
    if (op->opc == INDEX_op_call) {
        step.helper = helper_of(op);
        return step;
    }
    memcpy(step.constants, op->args + temps, sizeof step.constants);
    if (op->opc < NB_OPS && unicorn.tcg->tcg_op_defs[op->opc].flags & TCG_OPF_VECTOR) {
        step.lane_width = 8 << TCGOP_VECE(op);
        step.halves = TCGOP_VECL(op) ? 2 : 1;
    }
    if (op->opc == INDEX_op_br)
        step.constants[0] = steps_before(copier->instruction, op->args[0]);
    if (op->opc == INDEX_op_brcond_i32 || op->opc == INDEX_op_brcond_i64)
        step.constants[1] = steps_before(copier->instruction, op->args[3]);
    return step;
}

const OpList *op_list_create(CodeKey key)
{
    /* Real atomics are routines, whose work would not show. */
    const bool real_atomics = engine.real_atomics;
    engine.real_atomics = false;
    TranslationBlock tb = {0};
    const DecodedBlock *block = decode_block(key, 1, DECODE_TO_EVALUATE, &tb, &(Fault){0});
    engine.real_atomics = real_atomics;
    if (!block)
        return NULL;

    const DecodedInstruction *instruction = &block->instructions[0];
    const Footprint footprint = footprint_of(instruction);
    OpList *ops = blocks_alloc(sizeof *ops + steps_before(instruction, 0) * sizeof(Step));
    Copier copier = {ops, instruction, .next_slot = FIRST_TEMPORARY_SLOT};
    for (TCGOp *op = instruction->start; (op = next_in_instruction(instruction, op));)
        ops->steps[ops->step_count++] = copy_step(&copier, op);
    for (unsigned reg = 0; reg < SHADOW_REGISTERS; reg++) {
        if (footprint.regs[reg / 64] >> reg % 64 & 1) {
            ops->regs[ops->reg_count++] = (uint8_t)reg;
            ops->dirty |= dirty_bits(reg, UINT64_MAX);
        }
    }
    ops->jumps = !instruction->end;
    ops->loads = footprint.loaded;
    ops->stores = footprint.stored;
    ops->is_exclusive_store &= ops->stores;
    return ops;
}
