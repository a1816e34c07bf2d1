/* Follows the paths through a function's code without running it. */
#include "core/program/code/walk.h"

#include "core/base/containers.h"
#include "core/base/reader.h"

enum {
    NO_BRANCH = -0x7f7f7f80, /* what a memset of 0x80 leaves */
    DEEPEST_FRAME = 1 << 29,
};

void walk_start(Walk *walk, const Listing *listing, const Function *function)
{
    int32_t *depths = walk->depths;
    *walk = (Walk){
        .listing = listing, .function = *function, .next = function->start, .sp_known = true};
    walk->bytes = symbol_table_bytes(listing->symbols, function->start);
    walk->function.end =
        function->start + min_u64(function->end - function->start, walk->bytes.size);
    walk->run = max_u64(spans_up_to(listing->code, function->start), 1) - 1;
    walk->registers[REG_SP].kind = VALUE_STACK;
    walk->registers[REG_NONE].kind = VALUE_CONSTANT;
    size_t halfwords = (walk->function.end - function->start) / 2 + 1;
    arrsetlen(depths, halfwords);
    walk->depths = memset(depths, 0x80, halfwords * sizeof *depths);
}

void walk_release(Walk *walk)
{
    arrfree(walk->depths);
}

static bool fetch(Walk *walk)
{
    const Span *runs = walk->listing->code;
    for (; walk->run < arrlenu(runs) && runs[walk->run].start < walk->function.end; walk->run++) {
        const Span *run = &runs[walk->run];
        GuestAddr address = max_u64(walk->next, run->start);
        GuestAddr end = min_u64(run->end, walk->function.end);
        if (address < end &&
            instruction_from_bytes((InstructionSet)run->value, address,
                                   walk->bytes.data + (address - walk->function.start),
                                   end - address, &walk->instruction)) {
            walk->next = address + walk->instruction.size;
            return true;
        }
    }
    return false;
}

static uint64_t wrapped(const Walk *walk, ValueKind kind, uint64_t number)
{
    if (walk->listing->arch == ARCH_AARCH64)
        return number;
    return kind == VALUE_CONSTANT ? (uint32_t)number : (uint64_t)(int32_t)number;
}

static Value operand_of(const Walk *walk)
{
    const Effect *effect = &walk->effect;
    Value left = walk->registers[effect->rn];
    Value right = walk->registers[effect->rm];
    bool subtracts = effect->operation == OP_SUBTRACT;
    if (left.kind >= VALUE_STACK && right.kind == VALUE_UNKNOWN && subtracts)
        return (Value){VALUE_VARIABLE_STACK, left.number, 0};
    if (left.kind == VALUE_UNKNOWN || right.kind != VALUE_CONSTANT)
        return (Value){0};
    uint64_t number =
        left.number + (subtracts ? -right.number : right.number) + (uint64_t)effect->immediate;
    return (Value){left.kind, wrapped(walk, left.kind, number),
                   right.literal ? right.literal : left.literal};
}

/* What the file holds there. That is the truth for a pool or the GOT, which is what matters. */
static Value loaded_from(const Walk *walk, GuestAddr address)
{
    bool is_literal = effect_loads_literal(&walk->effect);
    unsigned size = walk->effect.size;
    if (size > 8 || (!is_literal && size != arch_word_size(walk->listing->arch)))
        return (Value){0};
    Bytes bytes = address - walk->function.start < walk->bytes.size
                      ? (Bytes){walk->bytes.data + (address - walk->function.start),
                                walk->bytes.size - (address - walk->function.start)}
                      : symbol_table_bytes(walk->listing->symbols, address);
    Reader reader = reader_of(bytes.data, bytes.size);
    uint64_t number = wrapped(walk, VALUE_CONSTANT, read_unsigned(&reader, size));
    if (reader.overrun ||
        (!is_literal && !spans_find(symbol_table_sections(walk->listing->symbols), number)))
        return (Value){0};
    return (Value){VALUE_CONSTANT, number, is_literal ? address : 0};
}

static Value result_of(Walk *walk)
{
    const Effect *effect = &walk->effect;
    Value value = effect->operation == OP_OTHER ? (Value){0} : operand_of(walk);
    if (effect->operation == OP_INSERT) {
        value = walk->registers[effect->rd];
        value.number &= ~((uint64_t)0xffff << effect->size);
        value.number |= (uint64_t)effect->immediate << effect->size;
    }
    walk->has_operand = value.kind == VALUE_CONSTANT && effect->operation != OP_COMPARE;
    walk->operand = value.number;
    walk->literal = value.literal;
    if (effect->operation != OP_LOAD)
        return value;
    return walk->has_operand && effect->rd != REG_NONE ? loaded_from(walk, value.number)
                                                       : (Value){0};
}

static void set_sp(Walk *walk, Value value)
{
    Value *sp = &walk->registers[REG_SP];
    int64_t depth = (int64_t)-value.number;
    if (value.kind != VALUE_STACK || depth > DEEPEST_FRAME || depth < -DEEPEST_FRAME) {
        walk->frame.variable |= value.kind == VALUE_VARIABLE_STACK;
        walk->sp_known = false;
    } else if (walk->effect.conditional) {
        /* A conditional return leaves SP alone on the path that goes on. */
        walk->sp_known &= walk->effect.control == CONTROL_RETURN;
    } else {
        sp->number = value.number;
        if (depth > (int64_t)walk->frame.bytes)
            walk->frame.bytes = (uint64_t)depth;
    }
}

static void apply(Walk *walk)
{
    const Effect *effect = &walk->effect;
    Value *registers = walk->registers;
    Value result = result_of(walk);
    if (effect->sp_change)
        set_sp(walk,
               (Value){VALUE_STACK, registers[REG_SP].number + (uint64_t)effect->sp_change, 0});
    if (effect->rd == REG_SP) {
        set_sp(walk, result);
        /* Another register may have changed in a way that was not followed. */
        walk->sp_known &=
            effect->operation != OP_ALIGN && effect->rn == REG_SP && effect->rm == REG_NONE;
    } else if (effect->rd != REG_NONE) {
        registers[effect->rd] = result;
    } else if (effect->operation == OP_COMPARE && effect->rn == REG_SP &&
               registers[effect->rm].kind == VALUE_STACK) {
        set_sp(walk, registers[effect->rm]); /* a loop that probes each page of a large frame */
        walk->sp_known = false;
    }
    if (effect->control == CONTROL_CALL)
        memset(registers, 0, (walk->listing->arch == ARCH_ARM ? 4 : 18) * sizeof *registers);
}

bool walk_next(Walk *walk)
{
    bool is_reached = !effect_ends_block(&walk->effect);
    bool follows_call = walk->effect.control == CONTROL_CALL;
    if (!fetch(walk))
        return false;
    Value *sp = &walk->registers[REG_SP];
    int32_t brought = walk->depths[(walk->instruction.address - walk->function.start) / 2];
    if (brought != NO_BRANCH && (!is_reached || follows_call)) {
        sp->number = (uint64_t) - (int64_t)(brought >> 1);
        walk->sp_known = brought & 1;
    } else if (!is_reached) {
        /* Starting again from nothing cannot count a frame twice. */
        sp->number = 0;
        walk->sp_known = false;
    }
    Effect *effect = &walk->effect;
    *effect = instruction_effect(&walk->instruction);
    /* LR is pushed before any call. So that call did not return, and this is another function. */
    walk->has_called = is_reached && (walk->has_called || follows_call);
    if (walk->has_called && effect->saves_link && effect->sp_change) {
        sp->number = 0;
        walk->sp_known = walk->has_called = false;
    }
    walk->depth = (int64_t)-sp->number;
    walk->depth_known = walk->sp_known;
    walk->first_argument = walk->registers[0];

    effect->conditional |= walk->conditional_left > 0;
    walk->conditional_left =
        walk->conditional_left ? walk->conditional_left - 1 : effect->it_length;
    apply(walk);
    if (effect->control == CONTROL_JUMP && effect->target >= walk->next &&
        effect->target < walk->function.end)
        walk->depths[(effect->target - walk->function.start) / 2] =
            (int32_t)walk->depth * 2 + walk->sp_known;
    return true;
}
