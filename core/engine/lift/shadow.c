/* The inline tests of marks and of windows. A failure leaves the instruction to the portable path.
 */
#include "core/engine/lift/lifter.h"

enum {
    /* A load of 64 bits holds this many marks, wherever in its first byte they start. */
    MARKS_PER_LOAD = 56
};

static bool is_fixed_offset_from_sp(Ref address)
{
    const Node *sum = node(address);
    const Ref base = sum->op == IR_SUM && !sum->b ? sum->a : address;
    return base == lifter.registers[guest_sp_register()];
}

static Ref load_word(const uint64_t *place)
{
    return ir_add(
        (Node){IR_LOAD, HOST_MEMORY, 8, .wide = true, .a = ir_constant((uintptr_t)place)});
}

/* The sign of either difference says that the access starts too early or ends too late. */
static void check_window(const AccessWindow *window, Ref address, unsigned size)
{
    Ref offset = ir_binary(IR_SUBTRACT, true, address, load_word(&window->start));
    Ref capacity = ir_binary(IR_SUBTRACT, true, load_word(&window->size),
                             ir_sum(true, offset, ir_constant(size)));
    check_bits(ir_with_constant(IR_SHIFT_RIGHT, true, ir_binary(IR_OR, true, offset, capacity), 63),
               1);
}

void check_marks(Ref address, unsigned size)
{
    if (lifter.instruction->probes.window)
        check_window(lifter.instruction->probes.window, address, size);
    const uint8_t *marks = lifter.instruction->probes.marks;
    if (!marks || is_constant(address) || is_fixed_offset_from_sp(address))
        return;
    const bool wide = engine_is_64_bit();
    const unsigned unused_bits = 64 - ADDRESS_BITS_AARCH64;
    Ref index = wide ? ir_with_constant(IR_SHIFT_RIGHT, true,
                                        ir_with_constant(IR_SHIFT_LEFT, true, address, unused_bits),
                                        unused_bits + 3)
                     : ir_with_constant(IR_SHIFT_RIGHT, false, address, 3);
    Ref first_bit = ir_with_constant(IR_AND, false, address, 7);
    for (unsigned offset = 0; offset < size; offset += MARKS_PER_LOAD) {
        const unsigned count = (unsigned)min_u64(size - offset, MARKS_PER_LOAD);
        const uint8_t bytes = count <= 24 ? 4 : 8;
        Ref loaded = ir_add((Node){IR_LOAD, HOST_MEMORY, bytes, .wide = true,
                                   .a = ir_constant((uintptr_t)marks), .b = index,
                                   .imm = offset / 8, .ones = size_mask(bytes)});
        check_bits(ir_binary(IR_SHIFT_RIGHT, bytes == 8, loaded, first_bit),
                   ((uint64_t)1 << count) - 1);
    }
}
