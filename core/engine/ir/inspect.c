/* Lists and verifies the IR, both from one table of what each operation takes. */
#include "core/engine/ir/inspect.h"

#include <inttypes.h>

enum {
    SHOWS_KIND = 1,
    SHOWS_SIZE = 2,
    SHOWS_IMMEDIATE = 4,
};

typedef struct Shape {
    const char *name;
    const char *operands; /* for a, b and c: `x` is needed, `o` optional and `-` not allowed */
    unsigned shows;
} Shape;

static const Shape shapes[IR_OP_COUNT] = {
    [IR_CONSTANT] = {"constant", "---", SHOWS_IMMEDIATE},
    [IR_ADDRESS] = {"address", "---", SHOWS_IMMEDIATE},
    [IR_SUM] = {"sum", "xo-", SHOWS_IMMEDIATE},
    [IR_SUBTRACT] = {"subtract", "xx-", 0},
    [IR_MULTIPLY] = {"multiply", "xx-", 0},
    [IR_MULTIPLY_HIGH] = {"multiply_high", "xx-", 0},
    [IR_DIVIDE] = {"divide", "xx-", 0},
    [IR_AND] = {"and", "xx-", 0},
    [IR_AND_NOT] = {"and_not", "xx-", 0},
    [IR_OR] = {"or", "xx-", 0},
    [IR_XOR] = {"xor", "xx-", 0},
    [IR_SHIFT_LEFT] = {"shift_left", "xx-", 0},
    [IR_SHIFT_RIGHT] = {"shift_right", "xx-", 0},
    [IR_SHIFT_SIGNED] = {"shift_signed", "xx-", 0},
    [IR_ROTATE_RIGHT] = {"rotate_right", "xx-", 0},
    [IR_NOT] = {"not", "x--", 0},
    [IR_NEGATE] = {"negate", "x--", 0},
    [IR_LEADING_ZEROS] = {"leading_zeros", "x--", 0},
    [IR_SWAP_BYTES] = {"swap_bytes", "x--", 0},
    [IR_LOW_ONES] = {"low_ones", "x--", 0},
    [IR_EXTEND] = {"extend", "x--", SHOWS_SIZE},
    [IR_COMPARE] = {"compare", "xx-", SHOWS_KIND},
    [IR_CONDITION] = {"condition", "---", SHOWS_KIND},
    [IR_SELECT] = {"select", "xxx", 0},
    [IR_DEFINEDNESS] = {"definedness", "xo-", SHOWS_IMMEDIATE},
    [IR_POISON] = {"poison", "xo-", SHOWS_KIND | SHOWS_IMMEDIATE},
    [IR_VECTOR] = {"vector", "xoo", SHOWS_KIND | SHOWS_SIZE | SHOWS_IMMEDIATE},
    [IR_VECTOR_CONSTANT] = {"vector_constant", "---", SHOWS_SIZE},
    [IR_GET] = {"get", "---", SHOWS_KIND},
    [IR_READ] = {"read", "---", SHOWS_SIZE | SHOWS_IMMEDIATE},
    [IR_GET_FLAG] = {"get_flag", "---", SHOWS_KIND},
    [IR_LOAD] = {"load", "oo-", SHOWS_SIZE | SHOWS_IMMEDIATE},
    [IR_ARITHMETIC] = {"arithmetic", "xxo", SHOWS_KIND},
    [IR_FLOAT] = {"float", "xoo", SHOWS_SIZE},
    [IR_CALL] = {"call", "---", SHOWS_IMMEDIATE},
    [IR_INSTRUCTION] = {"instruction", "---", SHOWS_IMMEDIATE},
    [IR_SET] = {"set", "x--", SHOWS_KIND},
    [IR_WRITE] = {"write", "x--", SHOWS_SIZE | SHOWS_IMMEDIATE},
    [IR_STORE] = {"store", "oox", SHOWS_SIZE | SHOWS_IMMEDIATE},
    [IR_FILL] = {"fill", "xx-", SHOWS_IMMEDIATE},
    [IR_PREFETCH] = {"prefetch", "x--", 0},
    [IR_SET_FLAG] = {"set_flag", "x--", SHOWS_KIND},
    [IR_TEST] = {"test", "x--", SHOWS_KIND},
    [IR_SET_NZCV] = {"set_nzcv", "x--", 0},
    [IR_ARGUMENT] = {"argument", "x--", SHOWS_KIND},
    [IR_ACCESSED] = {"accessed", "x--", 0},
    [IR_COUNT] = {"count", "o--", SHOWS_KIND | SHOWS_IMMEDIATE},
    [IR_CHECK] = {"check", "x--", SHOWS_KIND | SHOWS_IMMEDIATE},
    [IR_GUARD] = {"guard", "x--", 0},
    [IR_CHECK_CALL_DEPTH] = {"check_call_depth", "---", 0},
    [IR_SP_FALLS] = {"sp_falls", "---", SHOWS_IMMEDIATE},
    [IR_SP_MOVES] = {"sp_moves", "x--", 0},
    [IR_BRANCH] = {"branch", "o--", SHOWS_KIND | SHOWS_IMMEDIATE},
    [IR_LABEL] = {"label", "---", SHOWS_KIND | SHOWS_IMMEDIATE},
    [IR_EXIT] = {"exit", "x--", SHOWS_KIND},
};

static bool has_value(const Node *n)
{
    return n->op != IR_NOTHING && n->op < IR_INSTRUCTION;
}

static void print_operand(FILE *stream, Ref operand)
{
    if (operand && is_constant(operand))
        fprintf(stream, " %#" PRIx64, (uint64_t)node(operand)->imm);
    else if (operand)
        fprintf(stream, " v%u", operand);
}

static void print_node(FILE *stream, Ref ref)
{
    const Node *n = node(ref);
    const Shape *shape = &shapes[n->op];
    if (n->op == IR_INSTRUCTION) {
        fprintf(stream, "%#" PRIx64 ":\n", key_pc((CodeKey)n->imm));
        return;
    }
    fprintf(stream, has_value(n) ? "    v%u = " : "    ", ref);
    fputs(shape->name, stream);
    if (shape->shows & SHOWS_SIZE)
        fprintf(stream, ".%u", 8U * n->size);
    else if (has_value(n))
        fputs(n->wide ? ".64" : ".32", stream);
    if (shape->shows & SHOWS_KIND)
        fprintf(stream, " #%u", n->kind);
    print_operand(stream, n->a);
    print_operand(stream, n->b);
    if (n->shift)
        fprintf(stream, " << %u", n->shift);
    print_operand(stream, n->c);
    if ((shape->shows & SHOWS_IMMEDIATE) && (n->imm || n->op >= IR_BRANCH))
        fprintf(stream, " [%#" PRIx64 "]", (uint64_t)n->imm);
    fputc('\n', stream);
}

void ir_print(FILE *stream)
{
    for (Ref ref = 1; ref < ir.count; ref++) {
        if (node(ref)->op != IR_NOTHING && !is_constant(ref))
            print_node(stream, ref);
    }
    fputc('\n', stream);
}

/* What the verifier has seen so far. */
typedef struct Walk {
    Ref first_value;        /* that may still be used: none outlives its instruction or a label */
    bool called_probe;      /* in this instruction, so it can no longer be tried again */
    unsigned open_branches; /* to labels that are still to come */
    uint8_t branches_to[MAX_LABELS];
    bool exited;
    bool in_side_exit;
} Walk;

static const char *check_operands(const Walk *walk, Ref ref)
{
    const Node *n = node(ref);
    const Ref operands[] = {n->a, n->b, n->c};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        if (shapes[n->op].operands[i] == (operands[i] ? '-' : 'x'))
            return "an operand is missing, or there is one too many";
        if (operands[i] && (operands[i] >= ref || !has_value(node(operands[i]))))
            return "an operand must be an earlier value";
        if (operands[i] && operands[i] < walk->first_value && !is_constant(operands[i]))
            return "no value outlives its instruction, or passes a label";
    }
    return NULL;
}

static const char *check_fields(const Node *n)
{
    if ((shapes[n->op].shows & SHOWS_SIZE) && (!n->size || n->size > 16 || n->size & (n->size - 1)))
        return "a size is 1, 2, 4, 8 or 16";
    if ((n->op == IR_GET || n->op == IR_SET) && n->kind >= (engine_is_64_bit() ? 32 : 15))
        return "there is no such register";
    if (n->op == IR_VECTOR &&
        (n->imm >= VECTOR_OP_COUNT || !vector_op_exists((VectorOp)n->imm, lanes_of_kind(n->kind))))
        return "the vector operation lacks these lanes";
    if ((n->op == IR_BRANCH || n->op == IR_LABEL) && (uint64_t)n->imm >= MAX_LABELS)
        return "there is no such label";
    if (n->op == IR_SET && !engine_is_64_bit() && node(n->a)->ones > UINT32_MAX)
        return "a 32-bit register is zero above its size";
    return NULL;
}

static const char *check_order(Walk *walk, Ref ref)
{
    const Node *n = node(ref);
    if (can_refuse(n) && walk->called_probe)
        return "an instruction cannot be refused once a probe has heard of it";
    if (n->op == IR_INSTRUCTION && walk->open_branches)
        return "a branch goes forward, and stays within its instruction";
    if (n->op == IR_INSTRUCTION || n->op == IR_LABEL) {
        walk->first_value = ref;
        walk->called_probe = false;
    }
    walk->called_probe |= (n->op == IR_ACCESSED && !n->kind) || n->op == IR_COUNT;
    if (n->op == IR_BRANCH) {
        walk->branches_to[n->imm]++;
        walk->open_branches++;
    }
    if (n->op == IR_LABEL) {
        walk->open_branches -= walk->branches_to[n->imm];
        walk->exited &= !walk->branches_to[n->imm];
        walk->branches_to[n->imm] = 0;
    }
    if (walk->in_side_exit && (n->op == IR_INSTRUCTION || n->op == IR_BRANCH || n->op == IR_LABEL))
        return "a side exit runs straight to its exit";
    walk->exited |= n->op == IR_EXIT && !walk->in_side_exit;
    walk->in_side_exit = (walk->in_side_exit && n->op != IR_EXIT) ||
                         (n->op == IR_LABEL && n->kind == LABEL_SIDE_EXIT);
    return NULL;
}

IrProblem ir_verify(void)
{
    Walk walk = {0};
    for (Ref ref = 1; ref < ir.count; ref++) {
        if (node(ref)->op == IR_NOTHING)
            continue;
        const char *rule =
            check_operands(&walk, ref) ?: check_fields(node(ref)) ?: check_order(&walk, ref);
        if (rule)
            return (IrProblem){rule, ref};
    }
    bool ends_well = walk.exited && !walk.open_branches;
    return (IrProblem){ends_well ? NULL : "every path ends in an exit", ir.count - 1};
}

void ir_inspect(void)
{
    IrProblem problem = engine.debugging & DEBUG_VERIFY ? ir_verify() : (IrProblem){0};
    if (problem.rule || (engine.debugging & DEBUG_PRINT))
        ir_print(stderr);
    if (problem.rule)
        fatal("the IR breaks a rule at node %u: %s", problem.at, problem.rule);
}
