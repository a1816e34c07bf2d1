/*
 * Finds the operands that need no test for being tiny, when the guest flushes those to zero.
 *
 * A value's bound is an exponent: the value is zero, or at least that power of two. An operand has
 * one once its test has passed, and a result's follows from those of its operands. That is sound
 * only because a failed test leaves the block, so an operation that cannot leave teaches nothing.
 */
#include "core/engine/ir/float.h"
#include "core/engine/ir/ir.h"

enum {
    NO_BOUND = -2000,
    MAX_KNOWN = 32,
};

typedef struct Bound {
    int16_t exponent;
    uint8_t size; /* of the float that it is about */
} Bound;

typedef struct Walk {
    Bound of_node[MAX_NODES];
    struct {
        intptr_t field;
        Bound bound;
    } known[MAX_KNOWN]; /* of the CPU's state */
    unsigned known_count;
    bool can_leave, is_conditional; /* so far in this instruction */
} Walk;

/* By a hash of an instruction's address. Two that share an entry only lose some speed. */
static bool has_left[1 << 12];

static bool *entry_of(GuestAddr pc)
{
    return &has_left[pc / 2 % COUNT_OF(has_left)];
}

void float_stop_leaving_at(GuestAddr pc)
{
    *entry_of(pc) = true;
}

static int least_exponent(unsigned size)
{
    return size == 8 ? -1022 : -126;
}

static int precision(unsigned size)
{
    return size == 8 ? 53 : 24;
}

/* Operands at least this large, or zero, cannot lead to a result that would be flushed. */
static int safe_exponent(const FloatOperation *operation)
{
    const unsigned size = operation->operand_size;
    switch (operation->kind) {
    case FLOAT_ADD:
    case FLOAT_SUBTRACT:
        return least_exponent(size) + precision(size);
    case FLOAT_MULTIPLY:
    case FLOAT_DIVIDE:
        return least_exponent(size) / 2 + 1;
    case FLOAT_MULTIPLY_ADD:
        return least_exponent(size) / 2 + precision(size);
    default:
        return least_exponent(operation->kind == FLOAT_RESIZE ? 4 : size);
    }
}

/* Doubles have range to spare for several operations. A product of singles is to be safe to add. */
int float_tested_exponent(const FloatOperation *operation, bool leaves)
{
    const int safe = safe_exponent(operation);
    const int roomy = operation->operand_size == 8        ? least_exponent(8) / 4
                      : operation->kind == FLOAT_MULTIPLY ? (least_exponent(4) + precision(4)) / 2
                                                          : safe;
    return leaves && roomy > safe ? roomy : safe;
}

static int bound_of(const Walk *walk, Ref value, unsigned size)
{
    const Node *n = node(value);
    const uint64_t sign = (uint64_t)1 << (8 * size - 1), magnitude = (uint64_t)n->imm & (sign - 1);
    if (n->op == IR_CONSTANT)
        return magnitude ? (int)(magnitude >> (precision(size) - 1)) + least_exponent(size) - 1 : 0;
    if (n->op == IR_VECTOR && n->imm == VECTOR_XOR && node(n->b)->op == IR_VECTOR_CONSTANT &&
        ir.vector_constants[node(n->b)->imm].low == sign && n->size == size)
        return bound_of(walk, n->a, size);
    const bool has_bound =
        (n->op == IR_READ || n->op == IR_FLOAT) && walk->of_node[value].size == size;
    return has_bound ? walk->of_node[value].exponent : NO_BOUND;
}

static void set_known(Walk *walk, intptr_t field, unsigned size, int exponent)
{
    for (unsigned i = walk->known_count; i-- > 0;) {
        if (walk->known[i].field < field + (intptr_t)size &&
            field < walk->known[i].field + walk->known[i].bound.size)
            walk->known[i] = walk->known[--walk->known_count];
    }
    if (exponent > NO_BOUND && walk->known_count < MAX_KNOWN) {
        walk->known[walk->known_count].field = field;
        walk->known[walk->known_count++].bound = (Bound){(int16_t)exponent, (uint8_t)size};
    }
}

static Bound known_at(const Walk *walk, intptr_t field, unsigned size)
{
    for (unsigned i = 0; i < walk->known_count; i++) {
        if (walk->known[i].field == field && walk->known[i].bound.size == size)
            return walk->known[i].bound;
    }
    return (Bound){0};
}

static int bound_of_result(const FloatOperation *operation, const int *operands)
{
    switch (operation->kind) {
    case FLOAT_ADD:
    case FLOAT_SUBTRACT:
        /* Both are multiples of the smaller one's last place. */
        return (operands[0] < operands[1] ? operands[0] : operands[1]) -
               (precision(operation->operand_size) - 1);
    case FLOAT_MULTIPLY:
        return operands[0] + operands[1];
    case FLOAT_SQUARE_ROOT:
        return operands[0] / 2 - 1;
    case FLOAT_RESIZE:
        return operands[0];
    default:
        return NO_BOUND;
    }
}

static void visit_float(Walk *walk, Node *n)
{
    const FloatOperation *operation = (const FloatOperation *)(intptr_t)n->imm;
    const unsigned size = operation->operand_size;
    const Ref operands[] = {n->a, n->b, n->c};
    Bound *result = &walk->of_node[n - ir.nodes];
    int bounds[COUNT_OF(operands)] = {0};
    bool tests_any = false;
    *result = (Bound){0};
    if (!(n->kind & FLOAT_FLUSHES) || n->size > operation->result_size)
        return;
    if (operation->kind == FLOAT_FROM_INTEGER) {
        *result = (Bound){0, n->size};
        return;
    }
    for (unsigned i = 0; i < COUNT_OF(operands) && operands[i]; i++) {
        bounds[i] = bound_of(walk, operands[i], size);
        /* Or a product's bound could pass the largest number, to which it may be rounded. */
        bounds[i] = bounds[i] > 0 ? 0 : bounds[i];
        if (bounds[i] >= safe_exponent(operation)) {
            n->kind |= FLOAT_FIRST_IS_SAFE << i;
            continue;
        }
        tests_any = true;
        bounds[i] = float_tested_exponent(operation, true);
        const Node *read = node(operands[i]);
        if (walk->can_leave && read->op == IR_READ && read->size == size) {
            walk->of_node[operands[i]] = (Bound){(int16_t)bounds[i], (uint8_t)size};
            set_known(walk, read->imm, size, bounds[i]);
        }
    }
    if (tests_any && !walk->can_leave)
        return;
    n->kind |= tests_any ? FLOAT_LEAVES : 0;
    *result = (Bound){(int16_t)bound_of_result(operation, bounds), n->size};
}

void ir_find_float_bounds(void)
{
    static Walk walk;
    walk.known_count = 0;
    for (Node *n = node(1); n < node(ir.count); n++) {
        if (n->op == IR_INSTRUCTION) {
            walk.can_leave = !*entry_of(key_pc((CodeKey)n->imm));
            walk.is_conditional = false;
        } else if (n->op == IR_READ) {
            walk.of_node[n - ir.nodes] = known_at(&walk, n->imm, n->size);
        } else if (n->op == IR_FLOAT) {
            visit_float(&walk, n);
        } else if (n->op >= IR_LOAD) {
            walk.can_leave = false;
            walk.is_conditional |= n->op == IR_BRANCH;
        }
        if (n->op == IR_CALL)
            walk.known_count = 0;
        if (n->op == IR_WRITE)
            set_known(&walk, n->imm, n->size,
                      walk.is_conditional || (n->size != 4 && n->size != 8)
                          ? NO_BOUND
                          : bound_of(&walk, n->a, n->size));
    }
}
