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

/* It is not simplified, so it goes on depending on `a` itself. */
static Ref as_written(IrOp op, bool wide, Ref a, uint64_t constant)
{
    const Ref b = ir_constant(constant);
    return ir_add((Node){op, .wide = wide, .a = a, .b = b, .ones = width_mask(wide)});
}

/* The 64 bits of poison around an address, from a multiple of `1 << scale` of its bytes on. */
static Ref load_poison(Ref address, unsigned scale)
{
    const unsigned unused_bits = 64 - SHADOW_ADDRESS_BITS;
    const Ref index = engine_is_64_bit()
                          ? as_written(IR_SHIFT_RIGHT, true,
                                       as_written(IR_SHIFT_LEFT, true, address, unused_bits),
                                       unused_bits + 3 + scale)
                          : as_written(IR_SHIFT_RIGHT, false, address, 3 + scale);
    const Ref poison = ir_constant((uintptr_t)lifter.instruction->probes.poison);
    return ir_add((Node){IR_LOAD, HOST_MEMORY, 8, (uint8_t)scale, .wide = true, .a = poison,
                         .b = index, .ones = UINT64_MAX});
}

/* `bytes` has a bit for each byte from the address on. */
static Ref check_bytes(Ref address, uint64_t bytes)
{
    const Ref loaded = load_poison(address, 0);
    const Ref bits = ir_binary(IR_SHIFT_RIGHT, true, loaded, as_written(IR_AND, false, address, 7));
    return ir_add((Node){IR_CHECK, .a = bits, .imm = (int64_t)bytes});
}

static uint64_t each_of(unsigned size)
{
    return ((uint64_t)1 << size) - 1;
}

/*
 * Poison never changes within a block or a trace. So an access needs no test if its bytes have had
 * one, and the rest of a block can add theirs to an earlier test, since they are sure to follow. If
 * that test fails for their sake, the block that goes on from there finds the right instruction.
 */
static bool join_earlier_test(TestedBytes *tested, int64_t offset, unsigned size)
{
    const int64_t first = offset < tested->first ? offset : tested->first;
    if (offset + size - first > POISON_BITS_PER_LOAD ||
        tested->first + 64 - __builtin_clzll(tested->bytes) - first > POISON_BITS_PER_LOAD)
        return false;
    const uint64_t earlier = tested->bytes << (tested->first - first);
    const uint64_t both = earlier | each_of(size) << (offset - first);
    if (both == earlier)
        return true;
    if (lifter.after_branch || tested->check < lifter.first_node_of_block)
        return false;
    node(tested->address)->imm += first - tested->first;
    node(tested->check)->imm = (int64_t)both;
    tested->first = first;
    tested->bytes = both;
    return true;
}

/* The register to which a value adds a small constant or none, or else GUEST_REGISTERS. */
static unsigned register_beneath(Ref value, int64_t *offset)
{
    const Node *n = node(value);
    const bool adds =
        n->op == IR_SUM && !n->b && n->wide == engine_is_64_bit() && n->imm == (int16_t)n->imm;
    const Ref base = adds ? n->a : value;
    *offset = adds ? n->imm : 0;
    return node(base)->op == IR_GET && lifter.registers[node(base)->kind] == base ? node(base)->kind
                                                                                  : GUEST_REGISTERS;
}

void tested_bytes_follow_write(unsigned number, Ref value)
{
    int64_t step;
    if (!lifter.after_branch && register_beneath(value, &step) == number)
        lifter.facts.tested[number].first -= step;
    else
        lifter.facts.has_tested &= ~(1U << number);
}

static void check_near_register(unsigned number, int64_t offset, unsigned size)
{
    TestedBytes *tested = &lifter.facts.tested[number];
    if (lifter.facts.has_tested >> number & 1 && join_earlier_test(tested, offset, size))
        return;
    const bool wide = engine_is_64_bit();
    const Ref address = ir_add((Node){IR_SUM, .wide = wide, .a = lifter.registers[number],
                                      .imm = offset, .ones = width_mask(wide)});
    const Ref check = check_bytes(address, each_of(size));
    if (lifter.after_branch)
        return;
    *tested = (TestedBytes){offset, each_of(size), address, check};
    lifter.facts.has_tested |= 1U << number;
}

void check_poison(Ref address, unsigned size)
{
    const AccessWindow *window = lifter.instruction->probes.window;
    if (window)
        check_window(window, address);
    if (!lifter.instruction->probes.poison || (window && window->has_no_poison) ||
        is_constant(address) || is_fixed_offset_from_sp(address))
        return;
    int64_t offset;
    const unsigned base = register_beneath(address, &offset);
    if (base != GUEST_REGISTERS && size <= POISON_BITS_PER_LOAD) {
        check_near_register(base, offset, size);
    } else if (size == 1) {
        /* A shift takes its count modulo 64. */
        check_bits(ir_binary(IR_SHIFT_RIGHT, true, load_poison(address, 3), address), 1);
    } else {
        for (unsigned done = 0; done < size; done += POISON_BITS_PER_LOAD) {
            check_bytes(ir_sum(engine_is_64_bit(), address, ir_constant(done)),
                        each_of((unsigned)min_u64(size - done, POISON_BITS_PER_LOAD)));
        }
    }
}
