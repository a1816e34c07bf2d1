/*
 * The inline tests of poison and of windows. A failure leaves the instruction to the portable path.
 */
#include "core/engine/lift/lifter.h"

enum {
    /* A load of 64 bits holds this many bits, wherever in its first byte they start. */
    POISON_BITS_PER_LOAD = 56
};

static bool is_fixed_offset_from_sp(Ref address)
{
    const Node *sum = node(address);
    const Ref base = sum->op == IR_SUM && !sum->b ? sum->a : address;
    return base == lifter.registers[guest_sp_register()];
}

/* The host can compare with a word in memory, if that lies near our static variables. */
static Ref load_word(const uint64_t *place)
{
    if (is_near_state((intptr_t)place))
        return read_state(place, sizeof *place);
    return ir_add(
        (Node){IR_LOAD, HOST_MEMORY, 8, .wide = true, .a = ir_constant((uintptr_t)place)});
}

static void check_window(const AccessWindow *window, Ref address)
{
    Ref offset = ir_binary(IR_SUBTRACT, true, address, load_word(&window->start));
    check_bits(ir_compare(NOT_BELOW, true, offset, load_word(&window->count)), 1);
}

void check_poison(Ref address, unsigned size)
{
    const AccessWindow *window = lifter.instruction->probes.window;
    const uint8_t *poison = lifter.instruction->probes.poison;
    if (window)
        check_window(window, address);
    if (!poison || (window && window->has_no_poison) || is_constant(address) ||
        is_fixed_offset_from_sp(address))
        return;
    const bool wide = engine_is_64_bit();
    const unsigned unused_bits = 64 - SHADOW_ADDRESS_BITS;
    Ref index = wide ? ir_with_constant(IR_SHIFT_RIGHT, true,
                                        ir_with_constant(IR_SHIFT_LEFT, true, address, unused_bits),
                                        unused_bits + 3)
                     : ir_with_constant(IR_SHIFT_RIGHT, false, address, 3);
    Ref first_bit = ir_with_constant(IR_AND, false, address, 7);
    for (unsigned offset = 0; offset < size; offset += POISON_BITS_PER_LOAD) {
        const unsigned count = (unsigned)min_u64(size - offset, POISON_BITS_PER_LOAD);
        const uint8_t bytes = count <= 24 ? 4 : 8;
        Ref loaded = ir_add((Node){IR_LOAD, HOST_MEMORY, bytes, .wide = true,
                                   .a = ir_constant((uintptr_t)poison), .b = index,
                                   .imm = offset / 8, .ones = size_mask(bytes)});
        check_bits(ir_binary(IR_SHIFT_RIGHT, bytes == 8, loaded, first_bit),
                   ((uint64_t)1 << count) - 1);
    }
}
