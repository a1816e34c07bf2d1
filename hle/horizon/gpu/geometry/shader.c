/* Interprets the PICA200's shader instructions. */
#include "hle/horizon/gpu/geometry/shader.h"

#include "hle/horizon/gpu/geometry/float24.h"
#include "hle/horizon/gpu/geometry/instructions.h"

enum {
    /* A console would need four milliseconds for one such vertex. */
    MAX_STEPS = 1 << 20,
};

/* A bit for each instruction that takes subnormal operands as zero. */
#define FLUSHING_OPCODES                                                                           \
    (UINT64_C(1) << OP_ADD | 1 << OP_DP3 | 1 << OP_DP4 | 1 << OP_DPH | 1 << OP_DPHI |              \
     1 << OP_LG2 | 1 << OP_MUL | 1 << OP_FLR | 1 << OP_RCP | 1 << OP_RSQ)

static const Mistake no_end = {CONSOLE_FREEZES, "every path through a shader must reach `end`"};
static const Mistake unknown_instruction = {NOT_EMULATED, NULL};
static const Mistake adjacent_mova = {CONSOLE_FREEZES, "put a `nop` between them"};
static const Mistake break_outside_loop = {CONSOLE_FREEZES, NULL};
static const Mistake emit_outside_geometry = {CONSOLE_DRAWS_WRONGLY,
                                              "only a geometry shader can emit"};

static const char *name_of(const Shader *shader)
{
    return shader->emit ? "geometry" : "vertex";
}

/* Operands. */

/* A draw runs the same few instructions for each vector of its vertices. */
ALWAYS_INLINE const Decoded *find_decoded(Shader *shader, uint32_t pc, uint32_t word)
{
    Decoded *decoded = &shader->decoded[pc % DECODED_SLOTS];
    if (!shader->is_decoded[pc % DECODED_SLOTS] || decoded->word != word) {
        shader->is_decoded[pc % DECODED_SLOTS] = true;
        decode_instruction(shader, word, decoded);
    }
    if (decoded->reloads)
        load_uniform(shader, decoded);
    return decoded;
}

ALWAYS_INLINE void read_source(const Decoded *decoded, unsigned number, Floats *value)
{
    for (int c = 0; c < 4; c++)
        value[c] = *decoded->sources[number][c];
    /* Subtracting never gives negative zero. */
    for (int c = 0; c < 4 && decoded->negated >> number & 1; c++)
        value[c] = 0 - value[c];
}

ALWAYS_INLINE void write_result(Shader *shader, const Decoded *decoded, const Floats *value)
{
    for (int c = 0; c < 4; c++)
        *decoded->target[c] = value[c];
    shader->rewritten |= shader->written & decoded->output_bits;
    shader->written |= decoded->output_bits;
}

ALWAYS_INLINE void flush_operand(const Shader *shader, Floats *value)
{
    for (int c = 0; c < 4 && shader->has_subnormals; c++)
        value[c] = flush_subnormals(value[c]);
}

/* Arithmetic. */

/* Only the sum is rounded. A NaN in it may come from infinity times zero, which must give zero. */
ALWAYS_INLINE Floats dot(const Floats *a, const Floats *b, int count)
{
    Floats sum = floats_of(0);
    for (int c = 0; c < count; c++)
        sum += a[c] * b[c];
    Ints is_nan = sum != sum; // NOLINT(misc-redundant-expression)
    if (any_lane(is_nan)) {
        Floats careful = floats_of(0);
        for (int c = 0; c < count; c++)
            careful += multiply24(a[c], b[c]);
        sum = select_floats(is_nan, careful, sum);
    }
    return narrow(sum);
}

static Ints compare(unsigned relation, Floats a, Floats b)
{
    const Ints results[8] = {a == b,  a != b, (a < b),     a <= b,
                             (a > b), a >= b, ints_of(-1), ints_of(-1)};
    return results[relation];
}

ALWAYS_INLINE Floats one_where(Ints mask)
{
    return (Floats)(mask & (Ints)floats_of(1));
}

/* A console gives negative infinity for max(0, -inf). */
ALWAYS_INLINE Floats max24(Floats a, Floats b)
{
    return select_floats((a == 0) & (b == -__builtin_inff()), b, max_floats(a, b));
}

#define EACH_COMPONENT(expression)                                                                 \
    for (int c = 0; c < 4; c++)                                                                    \
    result[c] = (expression)
#define ALL_COMPONENTS(expression) result[0] = result[1] = result[2] = result[3] = (expression)

/* False if there is no such instruction. */
ALWAYS_INLINE bool compute(Shader *shader, unsigned opcode, Floats *a, const Floats *b,
                           Floats *result)
{
    const Floats zero = {0};
    switch (opcode) {
    case OP_ADD:
        EACH_COMPONENT(narrow(a[c] + b[c]));
        return true;
    case OP_DP3:
        ALL_COMPONENTS(dot(a, b, 3));
        return true;
    case OP_DPH:
    case OP_DPHI:
    case OP_DP4:
        a[3] = opcode == OP_DP4 ? a[3] : floats_of(1);
        ALL_COMPONENTS(dot(a, b, 4));
        return true;
    case OP_DST:
    case OP_DSTI:
        result[0] = floats_of(1);
        result[1] = multiply24(flush_subnormals(a[1]), flush_subnormals(b[1]));
        result[2] = a[2];
        result[3] = b[3];
        return true;
    case OP_EX2:
        ALL_COMPONENTS(exp2_24(a[0]));
        return true;
    case OP_LG2:
        ALL_COMPONENTS(log2_24(a[0]));
        return true;
    case OP_LITP:
        shader->conditions[0] = a[0] >= 0;
        shader->conditions[1] = a[3] >= 0;
        result[0] = max_floats(a[0], zero);
        result[1] = clamp_floats(a[1], -127.99609375F, 127.99609375F);
        result[2] = zero;
        result[3] = max_floats(a[3], zero);
        return true;
    case OP_MUL:
        EACH_COMPONENT(multiply24(a[c], b[c]));
        return true;
    case OP_SGE:
    case OP_SGEI:
        EACH_COMPONENT(one_where(a[c] >= b[c]));
        return true;
    case OP_SLT:
    case OP_SLTI:
        EACH_COMPONENT(one_where(a[c] < b[c]));
        return true;
    case OP_FLR:
        EACH_COMPONENT(floor24(a[c]));
        return true;
    case OP_MAX:
        EACH_COMPONENT(max24(a[c], b[c]));
        return true;
    case OP_MIN:
        EACH_COMPONENT(min_floats(a[c], b[c]));
        return true;
    case OP_RCP:
        ALL_COMPONENTS(narrow(1 / a[0]));
        return true;
    case OP_RSQ:
        ALL_COMPONENTS(narrow(1 / sqrt_floats(a[0])));
        return true;
    default:
        return false;
    }
}

ALWAYS_INLINE void multiply_add(Shader *shader, const Decoded *decoded)
{
    Floats in[3][4], result[4];
    for (unsigned i = 0; i < 3; i++) {
        read_source(decoded, i, in[i]);
        flush_operand(shader, in[i]);
    }
    EACH_COMPONENT(narrow(multiply24(in[0][c], in[1][c]) + in[2][c]));
    write_result(shader, decoded, result);
}

ALWAYS_INLINE bool arithmetic(Shader *shader, const Decoded *decoded)
{
    const uint32_t word = decoded->word;
    const unsigned opcode = word >> 26;
    Floats a[4], b[4], result[4];
    read_source(decoded, 0, a);
    if (opcode == OP_MOV) {
        write_result(shader, decoded, a);
        return true;
    }
    read_source(decoded, 1, b);
    if (FLUSHING_OPCODES >> opcode & 1) {
        flush_operand(shader, a);
        flush_operand(shader, b);
    }
    if (opcode >= OP_CMP) {
        shader->conditions[0] = compare(field(word, 24, 3), a[0], b[0]);
        shader->conditions[1] = compare(field(word, 21, 3), a[1], b[1]);
    } else if (opcode == OP_MOVA) {
        for (int c = 0; c < 2; c++) {
            if (decoded->target[c] != &shader->discarded)
                shader->address[c] = to_ints(clamp_floats(a[c], -0x1p20F, 0x1p20F));
        }
    } else if (compute(shader, opcode, a, b, result)) {
        write_result(shader, decoded, result);
    } else {
        return false;
    }
    return true;
}

/* Control flow. */

typedef struct OpenBlock {
    uint32_t end, next;     /* on reaching `end`, go to `next` */
    uint32_t repeats, step; /* of a loop */
} OpenBlock;

typedef struct BlockStack {
    OpenBlock blocks[8];
    unsigned count;
} BlockStack;

typedef struct Flow {
    uint32_t pc;
    BlockStack calls, ifs, loops;
} Flow;

/* A full stack drops its oldest entry. */
static void push(BlockStack *stack, unsigned depth, OpenBlock block)
{
    if (stack->count == depth)
        memmove(stack->blocks, stack->blocks + 1, --stack->count * sizeof block);
    stack->blocks[stack->count++] = block;
}

static OpenBlock *ends_at(BlockStack *stack, uint32_t pc)
{
    return stack->count && stack->blocks[stack->count - 1].end == pc
               ? &stack->blocks[stack->count - 1]
               : NULL;
}

/* Each stack looks at the next address. A loop's end beats an IF's, a call's, and then a jump. */
static uint32_t leave_blocks(Shader *shader, Flow *flow, uint32_t following, uint32_t jump)
{
    uint32_t next = jump;
    OpenBlock *block;
    for (uint32_t at = following, popped = 0; (block = ends_at(&flow->calls, at)); popped++) {
        flow->calls.count--;
        at = block->next;
        /* The hardware misses the fourth return in a row. */
        next = popped < 3 ? at : next;
    }
    if ((block = ends_at(&flow->ifs, following))) {
        flow->ifs.count--;
        next = block->next;
    }
    if ((block = ends_at(&flow->loops, following))) {
        shader->loop_counter = (int32_t)((shader->loop_counter + block->step) & 0xff);
        if (block->repeats-- > 0)
            next = block->next;
        else
            flow->loops.count--;
    }
    return next;
}

static Ints condition_of(const Shader *shader, uint32_t word)
{
    unsigned opcode = word >> 26;
    if (opcode == OP_CALLU || opcode == OP_IFU || opcode == OP_JMPU)
        return ints_of(-(int32_t)((shader->booleans >> field(word, 22, 4) & 1) ^
                                  (opcode == OP_JMPU && word & 1)));
    if (opcode != OP_BREAKC && opcode != OP_CALLC && opcode != OP_IFC && opcode != OP_JMPC)
        return ints_of(-1);
    Ints x = shader->conditions[0] == signed_field(word, 25, 1);
    Ints y = shader->conditions[1] == signed_field(word, 24, 1);
    const Ints results[4] = {x | y, x & y, x, y};
    return results[field(word, 22, 2)];
}

/* Sets `jump` if it goes anywhere but on. False if the run must stop. */
static bool control(Shader *shader, Flow *flow, uint32_t word, bool taken, uint32_t *jump)
{
    uint32_t target = field(word, 10, 12);
    uint32_t count = field(word, 0, 8);
    uint32_t integer = shader->regs[SHADER_INTEGERS + field(word, 22, 2)];
    switch (word >> 26) {
    case OP_BREAK:
    case OP_BREAKC:
        if (taken && flow->loops.count == 0)
            return note_mistake(shader->diagnostic, &break_outside_loop,
                                "the %s shader breaks outside any loop, at instruction %u",
                                name_of(shader), flow->pc);
        if (taken)
            *jump = flow->loops.blocks[--flow->loops.count].end;
        return true;
    case OP_CALL:
    case OP_CALLC:
    case OP_CALLU:
        if (taken) {
            push(&flow->calls, 4, (OpenBlock){.end = target + count, .next = flow->pc + 1});
            *jump = target;
        }
        return true;
    case OP_IFU:
    case OP_IFC:
        if (taken)
            push(&flow->ifs, 8, (OpenBlock){.end = target, .next = target + count});
        else
            *jump = target;
        return true;
    case OP_LOOP:
        shader->loop_counter = (int32_t)field(integer, 8, 8);
        push(&flow->loops, 4,
             (OpenBlock){target + 1, flow->pc + 1, field(integer, 0, 8), field(integer, 16, 8)});
        return true;
    case OP_JMPC:
    case OP_JMPU:
        *jump = taken ? target : *jump;
        return true;
    case OP_SETEMIT:
        shader->emit_setting = word;
        return true;
    case OP_EMIT:
        return shader->emit
                   ? shader->emit(shader->context, shader->emit_setting)
                   : note_mistake(shader->diagnostic, &emit_outside_geometry,
                                  "the vertex shader has an `emit`, at instruction %u", flow->pc);
    default:
        return true;
    }
}

static bool can_fetch(Shader *shader, uint32_t pc, unsigned steps)
{
    if (pc >= shader->code->length)
        return note_mistake(shader->diagnostic, &no_end,
                            "the %s shader runs on to instruction %u, but only %u were uploaded",
                            name_of(shader), pc, shader->code->length);
    if (steps == MAX_STEPS)
        return note_mistake(
            shader->diagnostic, &no_end,
            "the %s shader has not ended after %u instructions, and is at number %u",
            name_of(shader), steps, pc);
    return true;
}

ShaderEnd shader_run(Shader *shader)
{
    Flow flow;
    flow.pc = field(shader->regs[SHADER_ENTRY], 0, 12);
    flow.calls.count = flow.ifs.count = flow.loops.count = 0;
    shader->written = shader->rewritten = 0;
    for (unsigned steps = 0, previous = OP_NOP; can_fetch(shader, flow.pc, steps); steps++) {
        uint32_t word = shader->code->instructions[flow.pc];
        unsigned opcode = word >> 26;
        uint32_t next = flow.pc + 1;
        shader->steps_left--;
        if (opcode == OP_END)
            return SHADER_ENDED;
        if (opcode == OP_MOVA && previous == OP_MOVA) {
            note_mistake(shader->diagnostic, &adjacent_mova,
                         "the %s shader has two `mova` in a row, the second at instruction %u",
                         name_of(shader), flow.pc);
        }
        if (opcode >= OP_MADI) {
            multiply_add(shader, find_decoded(shader, flow.pc, word));
        } else if (opcode >= OP_BREAK && opcode < OP_CMP) {
            Ints taken = condition_of(shader, word);
            if (any_lane(taken) && any_lane(~taken))
                return SHADER_DIVERGED;
            if (!control(shader, &flow, word, taken[0], &next))
                return SHADER_STOPPED;
        } else if (!arithmetic(shader, find_decoded(shader, flow.pc, word))) {
            note_mistake(shader->diagnostic, &unknown_instruction,
                         "the undocumented shader opcode 0x%02x is not implemented", opcode);
        }
        previous = opcode;
        bool has_blocks = flow.calls.count | flow.ifs.count | flow.loops.count;
        flow.pc = has_blocks ? leave_blocks(shader, &flow, flow.pc + 1, next) : next;
    }
    return SHADER_STOPPED;
}
