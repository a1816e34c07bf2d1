/* Writes x86-64 instructions at `code`. */
#pragma once

#include "core/base/base.h"
#include "core/engine/x86/opcodes.h"

typedef enum HostRegister {
    NO_REGISTER = -1,
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    XMM0,
    HOST_REGISTERS = XMM0 + 16,
} HostRegister;

typedef struct Operand {
    enum {
        IN_REGISTER,
        IN_MEMORY,
        NEAR_CODE,
        IMMEDIATE
    } kind : 8;
    HostRegister base : 8, index : 8; /* `base` is the register itself for IN_REGISTER */
    uint8_t shift;
    bool address32, through_gs;
    int64_t value; /* the displacement, the address or the immediate */
} Operand;

static inline Operand in_register(HostRegister host)
{
    return (Operand){IN_REGISTER, host, NO_REGISTER, .value = 0};
}

static inline Operand at(HostRegister base, int64_t displacement)
{
    return (Operand){IN_MEMORY, base, NO_REGISTER, .value = displacement};
}

static inline Operand immediate(int64_t value)
{
    return (Operand){IMMEDIATE, NO_REGISTER, NO_REGISTER, .value = value};
}

static inline bool is_register(Operand operand, HostRegister host)
{
    return operand.kind == IN_REGISTER && operand.base == host;
}

static inline Opcode width(bool wide)
{
    return wide ? WIDE : 0;
}

extern uint8_t *code;

static inline void put8(unsigned byte)
{
    *code++ = (uint8_t)byte;
}

void put32(uint32_t word);

/* `extra` is VEX's other source, or NO_REGISTER. A GROUP opcode takes no `reg`. */
void encode3(Opcode opcode, HostRegister reg, HostRegister extra, Operand operand);

static inline void encode(Opcode opcode, HostRegister reg, Operand operand)
{
    encode3(opcode, reg, NO_REGISTER, operand);
}

static inline void encode1(Opcode opcode, Operand operand)
{
    encode3(opcode, NO_REGISTER, NO_REGISTER, operand);
}

/* At most one operand is in memory. An immediate fits in 32 bits. */
void alu(Alu operation, bool wide, Operand left, Operand right);

/* None of these changes the host's flags. */
void move(bool wide, HostRegister to, Operand from);
void load_bytes(HostRegister to, Operand from, unsigned size);
void store_bytes(Operand to, Operand from, unsigned size);
void swap_bytes(bool wide, HostRegister host);

/* Each returns where its instruction starts. `target` may be NULL and patched later. */
uint8_t *jump(const uint8_t *target);
uint8_t *jump_if(unsigned condition, const uint8_t *target);
uint8_t *call(const uint8_t *target);
void patch_jump(uint8_t *instruction, const uint8_t *target);
