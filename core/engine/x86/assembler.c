/* The encoding of x86-64 instructions. */
#include "core/engine/x86/assembler.h"

#include <string.h>

enum {
    PREFIX_GS = 0x65,
    PREFIX_ADDRESS32 = 0x67,
    REX = 0x40,
    ESCAPE = 0x0f,
};

uint8_t *code;

static uint8_t *with_word(uint8_t *out, uint32_t word)
{
    memcpy(out, &word, sizeof word);
    return out + sizeof word;
}

void put32(uint32_t word)
{
    code = with_word(code, word);
}

static bool fits_byte(int64_t value)
{
    return value == (int8_t)value;
}

static uint8_t *put_memory_operand(uint8_t *out, unsigned reg, Operand operand)
{
    const unsigned no_index = 4;
    const unsigned no_base = 5;
    unsigned index = operand.index == NO_REGISTER ? no_index : operand.index & 7;
    if (operand.base == NO_REGISTER) {
        *out++ = (uint8_t)(reg << 3 | 4);
        *out++ = (uint8_t)((unsigned)operand.shift << 6 | index << 3 | no_base);
        out = with_word(out, (uint32_t)operand.value);
        return out;
    }
    unsigned base = operand.base & 7;
    unsigned mode = operand.value == 0 && base != no_base ? 0 : fits_byte(operand.value) ? 1 : 2;
    if (operand.index == NO_REGISTER && base != RSP) {
        *out++ = (uint8_t)(mode << 6 | reg << 3 | base);
    } else {
        *out++ = (uint8_t)(mode << 6 | reg << 3 | 4);
        *out++ = (uint8_t)((unsigned)operand.shift << 6 | index << 3 | base);
    }
    if (mode == 1)
        *out++ = (uint8_t)operand.value;
    else if (mode == 2)
        out = with_word(out, (uint32_t)operand.value);
    return out;
}

static uint8_t *put_vex(uint8_t *out, Opcode opcode, unsigned rex, HostRegister extra)
{
    unsigned map = opcode >> 8 & 3;
    unsigned tail = (~(extra == NO_REGISTER ? 0 : (unsigned)extra) & 15) << 3 | (opcode >> 10 & 3);
    if (map == 1 && !(rex & ~4U)) {
        *out++ = 0xc5;
        *out++ = (uint8_t)((~rex & 4) << 5 | tail);
    } else {
        *out++ = 0xc4;
        *out++ = (uint8_t)((~rex & 7) << 5 | map);
        *out++ = (uint8_t)((rex & 8) << 4 | tail);
    }
    return out;
}

static uint8_t *put_legacy(uint8_t *out, Opcode opcode, unsigned rex, bool needs_rex)
{
    static const uint8_t prefixes[] = {0, 0x66, 0xf3, 0xf2};
    unsigned map = opcode >> 8 & 3;
    if (opcode >> 10 & 3)
        *out++ = prefixes[opcode >> 10 & 3];
    if (rex || needs_rex)
        *out++ = (uint8_t)(REX | rex);
    if (map)
        *out++ = ESCAPE;
    if (map > 1)
        *out++ = (uint8_t)(map == 2 ? 0x38 : 0x3a);
    return out;
}

void encode3(Opcode opcode, HostRegister reg, HostRegister extra, Operand operand)
{
    /* Any byte stored could be part of `code`, so the compiler would read that again each time. */
    uint8_t *out = code;
    unsigned field = opcode & GROUP ? opcode >> GROUP_SHIFT & 7 : (unsigned)reg & 15;
    unsigned rex = (opcode & WIDE ? 8 : 0) | (field & 8) >> 1;
    if (operand.index != NO_REGISTER)
        rex |= (operand.index & 8) >> 2;
    if (operand.base != NO_REGISTER)
        rex |= (operand.base & 8) >> 3;
    if (operand.through_gs)
        *out++ = PREFIX_GS;
    if (operand.address32)
        *out++ = PREFIX_ADDRESS32;
    if (opcode & VEX) {
        out = put_vex(out, opcode, rex, extra);
    } else {
        bool high_byte_name = reg >= RSP || (operand.kind == IN_REGISTER && operand.base >= RSP);
        out = put_legacy(out, opcode, rex, (opcode & BYTE_REGISTERS) && high_byte_name);
    }
    *out++ = (uint8_t)opcode;

    field &= 7;
    if (operand.kind == IN_REGISTER) {
        *out++ = (uint8_t)(0xc0 | field << 3 | (operand.base & 7));
    } else if (operand.kind == NEAR_CODE) {
        *out++ = (uint8_t)(field << 3 | 5);
        out = with_word(
            out, (uint32_t)(operand.value - (intptr_t)(out + 4 + !!(opcode & IMMEDIATE_BYTE))));
    } else {
        out = put_memory_operand(out, field, operand);
    }
    code = out;
}

void alu(Alu operation, bool wide, Operand left, Operand right)
{
    if (right.kind == IMMEDIATE) {
        bool small = fits_byte((int32_t)right.value);
        encode1((small ? 0x83 : 0x81) | IN_GROUP(operation) | width(wide), left);
        if (small)
            put8((unsigned)right.value);
        else
            put32((uint32_t)right.value);
    } else if (left.kind == IN_REGISTER) {
        encode((operation << 3 | 3) | width(wide), left.base, right);
    } else {
        encode((operation << 3 | 1) | width(wide), right.base, left);
    }
}

static void move_immediate(HostRegister to, uint64_t value)
{
    if ((int64_t)value < 0 && (int64_t)value == (int32_t)value) {
        encode1(MOV_IMMEDIATE | WIDE, in_register(to));
        put32((uint32_t)value);
        return;
    }
    bool wide = value > UINT32_MAX;
    if (wide || to >= R8)
        put8(REX | (wide ? 8 : 0) | (unsigned)to >> 3);
    put8(0xb8 | (to & 7));
    put32((uint32_t)value);
    if (wide)
        put32((uint32_t)(value >> 32));
}

void move(bool wide, HostRegister to, Operand from)
{
    if (from.kind == IMMEDIATE)
        move_immediate(to, wide ? (uint64_t)from.value : (uint32_t)from.value);
    else if (!is_register(from, to))
        encode(MOV | width(wide), to, from);
}

/* Zero-extends. Between an integer and a vector register it moves at most eight bytes. */
void load_bytes(HostRegister to, Operand from, unsigned size)
{
    bool from_vector = from.kind == IN_REGISTER && from.base >= XMM0;
    if (to < XMM0 && from_vector)
        encode(VMOVD_STORE | width(size > 4), from.base, in_register(to));
    else if (to < XMM0)
        encode(size == 1 ? MOVZX8 : size == 2 ? MOVZX16 : MOV | width(size > 4), to, from);
    else if (from.kind == IN_REGISTER && !from_vector)
        encode(VMOVD | width(size > 4), to, from);
    else
        encode(size == 16 ? VMOVDQU : size == 8 ? VMOVQ : VMOVD, to, from);
}

void store_bytes(Operand to, Operand from, unsigned size)
{
    Opcode size_bits = size == 2 ? PREFIX_66 : width(size == 8);
    if (from.kind == IMMEDIATE) {
        encode1(size == 1 ? MOV_IMMEDIATE8 : MOV_IMMEDIATE | size_bits, to);
        put32((uint32_t)from.value);
        code -= 4 - min_u64(size, 4);
    } else if (from.base >= XMM0) {
        encode(size == 16 ? VMOVDQU_STORE : size == 8 ? VMOVQ_STORE : VMOVD_STORE, from.base, to);
    } else {
        encode(size == 1 ? MOV_STORE8 : MOV_STORE | size_bits, from.base, to);
    }
}

void swap_bytes(bool wide, HostRegister host)
{
    if (wide || host >= R8)
        put8(REX | (wide ? 8 : 0) | (unsigned)host >> 3);
    put8(ESCAPE);
    put8(0xc8 | (host & 7));
}

void patch_jump(uint8_t *instruction, const uint8_t *target)
{
    uint8_t *end = instruction + (*instruction == ESCAPE ? 6 : 5);
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)end);
    memcpy(end - sizeof distance, &distance, sizeof distance);
}

static uint8_t *finish_jump(uint8_t *start, const uint8_t *target)
{
    code += 4;
    patch_jump(start, target);
    return start;
}

uint8_t *jump(const uint8_t *target)
{
    put8(BYTE_JMP);
    return finish_jump(code - 1, target);
}

uint8_t *jump_if(unsigned condition, const uint8_t *target)
{
    put8(ESCAPE);
    put8(BYTE_JCC | condition);
    return finish_jump(code - 2, target);
}

uint8_t *call(const uint8_t *target)
{
    put8(BYTE_CALL);
    return finish_jump(code - 1, target);
}
