/* From a guest address to its shadows, in as few scratch registers as can be. */
#include "core/engine/x86/emitter.h"

#include "core/engine/shared/shadow_places.h"

void emit_definedness(const Node *n, HostRegister wanted)
{
    const Operand address = use_sum(n);
    const HostRegister place = define(n, wanted, 0);
    encode(LEA | width(n->wide), place, address);
    flags_clobber();
    if (n->wide)
        alu(ALU_AND, true, in_register(place), state_at(&shadow_places.address_mask));
    alu(ALU_ADD, true, in_register(place), state_at(&shadow_places.definedness));
}

void emit_poison(const Node *n, HostRegister wanted)
{
    const Operand address = use_sum(n);
    const HostRegister bits = define(n, wanted, 0);
    encode(LEA | width(n->wide), bits, address);
    const HostRegister place = temporary_beside(bits);
    encode(RORX | WIDE, place, in_register(bits));
    put8(3);
    flags_clobber();
    /* A shift takes its count modulo 64, so one byte's bit is found in an aligned word. */
    const bool is_one = n->kind == POISON_OF_ONE_BYTE;
    alu(ALU_AND, true, in_register(place),
        state_at(is_one ? &shadow_places.poison_word_mask : &shadow_places.poison_byte_mask));
    alu(ALU_ADD, true, in_register(place), state_at(&shadow_places.poison));
    if (!is_one)
        alu(ALU_AND, false, in_register(bits), immediate(7));
    encode3(SHRX | WIDE, bits, bits, at(place, 0));
}
