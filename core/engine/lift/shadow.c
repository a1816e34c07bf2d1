/*
 * The inline tests of poison and of windows. A failure leaves the instruction to the portable path.
 */
#include "core/engine/lift/lifter.h"

#include "core/engine/shared/shadow_places.h"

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

/* A node with the terms of an address, which is then seldom computed for its own sake. */
static Node with_terms_of(IrOp op, Ref address)
{
    const Node *sum = node(address);
    const bool wide = engine_is_64_bit();
    return sum->op == IR_SUM
               ? (Node){op,          .shift = sum->shift, .wide = wide && sum->wide, .a = sum->a,
                        .b = sum->b, .imm = sum->imm,     .ones = UINT64_MAX}
               : (Node){op, .wide = wide, .a = address, .ones = UINT64_MAX};
}

Ref definedness_of(Ref address)
{
    ir.can_be_saved = false;
    return ir_add(with_terms_of(IR_DEFINEDNESS, address));
}

void lift_fill(Ref start, uint64_t size, uint64_t word)
{
    const Ref value = ir_vector_constant(word, word);
    ir_add((Node){IR_FILL, .a = start, .b = value, .imm = (int64_t)size});
}

/* `bytes` has a bit for each byte from the address on. */
static Ref check_bytes(Node poison, uint64_t bytes)
{
    shadow_places.poison = lifter.instruction->probes.poison;
    const Ref bits = ir_add(poison);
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
    node(node(tested->check)->a)->imm += first - tested->first;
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
    Node poison = with_terms_of(IR_POISON, lifter.registers[number]);
    poison.imm = offset;
    const Ref check = check_bytes(poison, each_of(size));
    if (lifter.after_branch)
        return;
    *tested = (TestedBytes){offset, each_of(size), check};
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
        Node poison = with_terms_of(IR_POISON, address);
        poison.kind = POISON_OF_ONE_BYTE;
        check_bytes(poison, 1);
    } else {
        for (unsigned done = 0; done < size; done += POISON_BITS_PER_LOAD) {
            const Ref part =
                done ? ir_sum(engine_is_64_bit(), address, ir_constant(done)) : address;
            check_bytes(with_terms_of(IR_POISON, part),
                        each_of((unsigned)min_u64(size - done, POISON_BITS_PER_LOAD)));
        }
    }
}
