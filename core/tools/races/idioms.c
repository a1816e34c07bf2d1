/* Reads the few instructions before or after an access. */
#include "core/tools/races/idioms.h"

#include "core/memory/fetch.h"
#include "core/program/code/effect.h"

enum {
    /* How soon after a load its value must be compared, to count as tested. */
    TEST_DISTANCE = 8,
    /* The most instructions in a loop that only waits. */
    WAITING_LOOP = 10,
    /* How far from an access, in instructions, a compiler keeps the rest of one expression. */
    EXPRESSION_LENGTH = 4,
};

static bool compares(const Instruction *instruction, const Effect *effect, unsigned reg)
{
    const uint32_t encoding = instruction->encoding;
    if (effect->operation == OP_COMPARE)
        return effect->rn == reg || effect->rm == reg;
    switch (instruction->isa) {
    case ISA_A64: /* cbz and tbz, or else anything that sets flags from it */
        return (encoding & 0x7c000000) == 0x34000000 ? (encoding & 31) == reg
               : (encoding & 0x7c000000) == 0x70000000 || (encoding & 0x7e000000) == 0x6a000000
                   ? bits_of(encoding, 9, 5) == reg
                   : false;
    case ISA_ARM: /* data processing that sets flags */
        return (encoding & 0x0c100000) == 0x00100000 &&
               (bits_of(encoding, 19, 16) == reg ||
                (!(encoding >> 25 & 1) && (encoding & 15) == reg));
    default:
        if (instruction->size == 4) /* data processing that sets flags */
            return ((encoding & 0xf8108000) == 0xf0100000 ||
                    (encoding & 0xfe100000) == 0xea100000) &&
                   bits_of(encoding, 19, 16) == reg;
        if ((encoding & 0xf800) == 0x2800) /* cmp with a constant */
            return bits_of(encoding, 10, 8) == reg;
        if ((encoding & 0xff00) == 0x4200) /* tst, cmp and cmn */
            return bits_of(encoding, 2, 0) == reg || bits_of(encoding, 5, 3) == reg;
        /* cbz, and the shift that tests a bit */
        return ((encoding & 0xf500) == 0xb100 && bits_of(encoding, 2, 0) == reg) ||
               ((encoding & 0xf800) == 0 && bits_of(encoding, 5, 3) == reg);
    }
}

bool load_is_tested(GuestMemory *memory, const Instruction *load)
{
    Instruction instruction = *load;
    const unsigned reg = instruction_effect(&instruction).rd;
    for (unsigned i = 0; i < TEST_DISTANCE && reg != REG_NONE; i++) {
        if (!instruction_fetch(memory, instruction.isa, instruction.address + instruction.size,
                               &instruction))
            return false;
        const Effect effect = instruction_effect(&instruction);
        if (compares(&instruction, &effect, reg))
            return true;
        if (effect_ends_block(&effect))
            return false;
    }
    return false;
}

bool load_is_waited_for(GuestMemory *memory, const Instruction *load)
{
    Instruction instruction = *load;
    GuestAddr next = instruction.address + instruction.size;
    for (unsigned i = 0; i < WAITING_LOOP; i++) {
        if (!instruction_fetch(memory, instruction.isa, next, &instruction))
            return false;
        const Effect effect = instruction_effect(&instruction);
        const GuestAddr target = align_down(effect.target, 2);
        if (effect.operation == OP_STORE || effect.control == CONTROL_RETURN)
            return false;
        next += instruction.size;
        if (effect.control == CONTROL_JUMP &&
            (load->address - target < WAITING_LOOP * sizeof(uint32_t) || !effect.conditional))
            next = target;
        if (next == load->address)
            return load_is_tested(memory, load);
    }
    return false;
}

/* CSEL and its relatives. */
static bool selects(const Instruction *instruction, unsigned reg)
{
    const uint32_t encoding = instruction->encoding;
    return instruction->isa == ISA_A64 && (encoding & 0x3fe00800) == 0x1a800000 &&
           (bits_of(encoding, 9, 5) == reg || bits_of(encoding, 20, 16) == reg);
}

bool load_may_be_speculative(GuestMemory *memory, const Instruction *load)
{
    Instruction instruction = *load;
    const Effect loading = instruction_effect(load);
    const unsigned reg = loading.rd;
    for (unsigned i = 0, in_it_block = 0;
         i < EXPRESSION_LENGTH && reg != REG_NONE && !loading.conditional; i++) {
        if (!instruction_fetch(memory, instruction.isa, instruction.address + instruction.size,
                               &instruction))
            return false;
        const Effect effect = instruction_effect(&instruction);
        if (effect.control != CONTROL_NEXT || compares(&instruction, &effect, reg))
            return false;
        if (selects(&instruction, reg))
            return true;
        if (effect.rn == reg || effect.rm == reg)
            return false;
        if (effect.rd == reg)
            return (effect.conditional || in_it_block) && effect.operation == OP_ADD;
        in_it_block = effect.it_length ?: in_it_block - (in_it_block > 0);
    }
    return false;
}

bool store_is_of_constant(GuestMemory *memory, const Instruction *store)
{
    const unsigned zero_register = 31, step = store->isa == ISA_THUMB ? 2 : 4;
    const unsigned reg = store->isa == ISA_A64 ? bits_of(store->encoding, 4, 0)
                         : store->size == 2    ? bits_of(store->encoding, 2, 0)
                                               : bits_of(store->encoding, 15, 12);
    if (reg == zero_register)
        return true;
    for (unsigned back = step; back <= EXPRESSION_LENGTH * sizeof(uint32_t); back += step) {
        Instruction instruction;
        if (!instruction_fetch(memory, store->isa, store->address - back, &instruction))
            return false;
        const Effect effect = instruction_effect(&instruction);
        if (instruction.size > back)
            continue;
        if (effect.rd == reg)
            return effect.operation == OP_ADD && effect.rn == REG_NONE && effect.rm == REG_NONE;
        if (effect.control != CONTROL_NEXT && !effect.conditional)
            return false;
    }
    return false;
}
