/* Finds an address's shadows, in as few scratch registers as can be, and fills a frame's. */
#include "core/engine/x86/emitter.h"

#include "core/engine/shared/shadow_places.h"

enum {
    VECTOR_SIZE = 16,
    FILLED_PER_ROUND = 8 * VECTOR_SIZE,
};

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

/* The size is at least that of one store, and the last may overlap the one before. */
void emit_fill(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    const HostRegister start = use_register(n->a);
    const Operand value = in_register(use_vector(n->b));
    const int64_t looped = n->imm < 2 * FILLED_PER_ROUND ? 0 : n->imm - n->imm % FILLED_PER_ROUND;
    if (looped) {
        Operand place = at(start, 0);
        place.index = temporary();
        flags_clobber();
        move(false, place.index, immediate(looped - FILLED_PER_ROUND));
        const uint8_t *round = code;
        for (; place.value < FILLED_PER_ROUND; place.value += VECTOR_SIZE)
            store_bytes(place, value, VECTOR_SIZE);
        alu(ALU_SUB, false, in_register(place.index), immediate(FILLED_PER_ROUND));
        jump_if(IF_NOT_BELOW, round);
    }
    for (int64_t done = looped; done < n->imm; done += VECTOR_SIZE) {
        const int64_t last = n->imm - VECTOR_SIZE;
        store_bytes(at(start, done < last ? done : last), value, VECTOR_SIZE);
    }
}
