/* Decodes and evaluates the operations of DWARF expressions that need no context. */
#include "core/program/unwind/dwarf_expression.h"

#include "core/base/containers.h"
#include "core/base/reader.h"

#include <dwarf.h>

enum {
    /* Compilers emit no loops, so this only stops a damaged expression. */
    MOST_OPERATIONS = 10000
};

void dwexpr_push(DwarfMachine *machine, uint64_t value)
{
    if (machine->height == COUNT_OF(machine->stack))
        machine->failed = true;
    else
        machine->stack[machine->height++] = machine->word_size == 4 ? (uint32_t)value : value;
}

static uint64_t peek(DwarfMachine *m, uint64_t index)
{
    m->failed |= index >= m->height;
    return m->failed ? 0 : m->stack[m->height - 1 - index];
}

uint64_t dwexpr_pop(DwarfMachine *machine)
{
    uint64_t value = peek(machine, 0);
    machine->height -= machine->height > 0;
    return value;
}

static int64_t as_signed(const DwarfMachine *m, uint64_t value)
{
    return sign_extend(value, 8 * m->word_size);
}

/* False for a division by zero. */
static bool apply_binary(DwarfMachine *m, unsigned atom)
{
    uint64_t b = dwexpr_pop(m);
    uint64_t a = dwexpr_pop(m);
    int64_t x = as_signed(m, a);
    int64_t y = as_signed(m, b);
    /* clang-format off */
    switch (atom) {
    case DW_OP_and:   a &= b; break;
    case DW_OP_or:    a |= b; break;
    case DW_OP_xor:   a ^= b; break;
    case DW_OP_plus:  a += b; break;
    case DW_OP_minus: a -= b; break;
    case DW_OP_mul:   a *= b; break;
    case DW_OP_div:   if (!y) { return false; } a = y == -1 ? -a : (uint64_t)(x / y); break;
    case DW_OP_mod:   if (!b) { return false; } a %= b; break;
    case DW_OP_shl:   a = b < 64 ? a << b : 0; break;
    case DW_OP_shr:   a = b < 64 ? a >> b : 0; break;
    case DW_OP_shra:  a = x >> min_u64(b, 63); break;
    case DW_OP_eq:    a = x == y; break;
    case DW_OP_ne:    a = x != y; break;
    case DW_OP_lt:    a = x < y; break;
    case DW_OP_le:    a = x <= y; break;
    case DW_OP_gt:    a = x > y; break;
    default:          a = x >= y; break;
    }
    /* clang-format on */
    dwexpr_push(m, a);
    return true;
}

/* Moves the top entry down below the next `depth` entries. */
static void bury_top(DwarfMachine *m, size_t depth)
{
    uint64_t top = peek(m, 0);
    peek(m, depth);
    for (size_t i = 1; !m->failed && i <= depth; i++) {
        m->stack[m->height - i] = m->stack[m->height - i - 1];
        m->stack[m->height - i - 1] = top;
    }
}

static void jump(DwarfMachine *m, const Dwarf_Op *op)
{
    const unsigned own_size = 3;
    uint64_t target = op->offset + own_size + (uint64_t)(int16_t)op->number;
    for (m->next = 0; m->next < m->count && m->ops[m->next].offset < target;)
        m->next++;
}

static void load(DwarfMachine *m, uint64_t size)
{
    uint64_t value = 0;
    m->failed |= !mem_peek(m->memory, dwexpr_pop(m), &value, min_u64(size, sizeof value));
    dwexpr_push(m, value);
}

static bool apply(DwarfMachine *m, const Dwarf_Op *op)
{
    /* clang-format off */
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:     dwexpr_push(m, op->atom - DW_OP_lit0); break;
    case DW_OP_const1u ... DW_OP_consts: dwexpr_push(m, op->number); break;
    case DW_OP_dup:         dwexpr_push(m, peek(m, 0)); break;
    case DW_OP_over:        dwexpr_push(m, peek(m, 1)); break;
    case DW_OP_pick:        dwexpr_push(m, peek(m, op->number)); break;
    case DW_OP_drop:        dwexpr_pop(m); break;
    case DW_OP_swap:        bury_top(m, 1); break;
    case DW_OP_rot:         bury_top(m, 2); break;
    case DW_OP_abs:         if (as_signed(m, peek(m, 0)) >= 0) { break; } /* fall through */
    case DW_OP_neg:         dwexpr_push(m, -dwexpr_pop(m)); break;
    case DW_OP_not:         dwexpr_push(m, ~dwexpr_pop(m)); break;
    case DW_OP_plus_uconst: dwexpr_push(m, dwexpr_pop(m) + op->number); break;
    case DW_OP_deref:       load(m, m->word_size); break;
    case DW_OP_deref_size:  load(m, op->number); break;
    case DW_OP_bra:         if (dwexpr_pop(m)) { jump(m, op); } break;
    case DW_OP_skip:        jump(m, op); break;
    case DW_OP_nop:
    case DW_OP_GNU_uninit:  break;
    case DW_OP_and ... DW_OP_mul:
    case DW_OP_or:
    case DW_OP_plus:
    case DW_OP_shl ... DW_OP_xor:
    case DW_OP_eq ... DW_OP_ne: return apply_binary(m, op->atom);
    default:                return m->apply_other(m, op);
    }
    /* clang-format on */
    return true;
}

const Dwarf_Op *dwexpr_run(DwarfMachine *machine)
{
    for (unsigned done = 0; machine->next < machine->count; done++) {
        const Dwarf_Op *op = &machine->ops[machine->next++];
        if (op->atom == DW_OP_piece || op->atom == DW_OP_bit_piece)
            return op;
        if (!machine->failed && (done > MOST_OPERATIONS || !apply(machine, op)))
            machine->failed = true;
    }
    return NULL;
}

/* An operation that unwind rules may not have gets no operand here, and fails when it runs. */
static uint64_t read_operand(Reader *code, unsigned atom)
{
    switch (atom) {
    case DW_OP_const1u ... DW_OP_const8s: {
        unsigned size = 1U << (atom - DW_OP_const1u) / 2;
        uint64_t value = read_unsigned(code, size);
        return atom % 2 ? (uint64_t)sign_extend(value, 8 * size) : value;
    }
    case DW_OP_pick:
    case DW_OP_deref_size:
        return read_unsigned(code, 1);
    case DW_OP_bra:
    case DW_OP_skip:
        return read_unsigned(code, 2);
    case DW_OP_constu:
    case DW_OP_plus_uconst:
        return read_uleb(code);
    case DW_OP_consts:
    case DW_OP_breg0 ... DW_OP_breg31:
        return read_leb128(code, true);
    default:
        return 0;
    }
}

Dwarf_Op *dwexpr_decode(const uint8_t *bytes, size_t size)
{
    Dwarf_Op *ops = NULL;
    Reader code = reader_of(bytes, size);
    while (reader_left(&code) && !code.overrun) {
        Dwarf_Op op = {.offset = size - reader_left(&code)};
        op.atom = (uint8_t)read_unsigned(&code, 1);
        op.number = read_operand(&code, op.atom);
        arrput(ops, op);
    }
    if (code.overrun)
        arrfree(ops);
    return ops;
}
