/* Tracks the registers that depend on a result, by each instruction's data flow. */
#include "core/tools/arithmetic/uses.h"

#include "core/engine/data_flow.h"

#include <string.h>

enum {
    FIRST_VECTOR_WORD = offsetof(Registers, vector) / 4,
    FLAGS_SHIFT = 28,
};

/* Their data flow runs through routines, and so does not show. */
typedef enum Opaque {
    OPAQUE_NONE,
    OPAQUE_FLOAT_COMPARISON,
    OPAQUE_LANE_SELECTION,
} Opaque;

static const struct {
    InstructionSet isa;
    uint32_t mask, bits;
    Opaque kind;
} opaque_encodings[] = {
    {ISA_A64, 0xff20fc07, 0x1e202000, OPAQUE_FLOAT_COMPARISON}, /* fcmp, fcmpe */
    {ISA_A64, 0xff200c00, 0x1e200400, OPAQUE_FLOAT_COMPARISON}, /* fccmp */
    {ISA_A64, 0xbf20fc00, 0x2e201c00, OPAQUE_LANE_SELECTION},   /* bsl, bit, bif, eor */
    {ISA_A64, 0xbfa0fc00, 0x0e201c00, OPAQUE_LANE_SELECTION},   /* and, bic */
    {ISA_ARM, 0x0fbe0e50, 0x0eb40a40, OPAQUE_FLOAT_COMPARISON}, /* vcmp, vcmpe */
    {ISA_ARM, 0xff800f10, 0xf3000110, OPAQUE_LANE_SELECTION},   /* vbsl, vbit, vbif, veor */
    {ISA_ARM, 0xffa00f10, 0xf2000110, OPAQUE_LANE_SELECTION},   /* vand, vbic */
};

static Opaque opaque_kind(const Instruction *instruction)
{
    uint32_t encoding = instruction->encoding;
    InstructionSet isa = instruction->isa;
    if (isa == ISA_THUMB && thumb_has_arm_form(encoding, &encoding))
        isa = ISA_ARM;
    for (size_t i = 0; i < COUNT_OF(opaque_encodings); i++) {
        if (opaque_encodings[i].isa == isa &&
            (encoding & opaque_encodings[i].mask) == opaque_encodings[i].bits)
            return opaque_encodings[i].kind;
    }
    return OPAQUE_NONE;
}

static bool any_in(const TaintedWords *tainted, uint64_t place, uint64_t size)
{
    return memchr(&tainted->words[place / 4], true, (place % 4 + size + 3) / 4) != NULL;
}

static bool any_vector(const TaintedWords *tainted)
{
    return memchr(&tainted->words[FIRST_VECTOR_WORD], true, REGISTER_WORDS - FIRST_VECTOR_WORD);
}

Result result_in(unsigned place, unsigned size)
{
    Result result = {0};
    memset(&result.tainted.words[place / 4], true, size / 4);
    return result;
}

typedef struct Step {
    DataFlow flow;
    bool is_tainted[MOST_DATA_NODES];
    bool is_unknown_tainted; /* a vector operation has no operands to look at */
} Step;

static bool depends(const Step *step, const DataNode *node)
{
    const size_t index = ((uintptr_t)node - (uintptr_t)step->flow.nodes) / sizeof *node;
    return node && (index < MOST_DATA_NODES ? step->is_tainted[index] : step->is_unknown_tainted);
}

/* Gives the result as it will be after the instruction. */
static Result propagate(Result result, const Registers *regs, Step *step)
{
    const DataFlow *flow = &step->flow;
    TaintedWords *tainted = &result.tainted;
    (void)engine_data_flow(regs, &step->flow);
    step->is_unknown_tainted = any_vector(tainted);
    for (size_t i = 0; i < flow->node_count; i++) {
        const DataNode *node = &flow->nodes[i];
        step->is_tainted[i] = node->op == DATA_REGISTER
                                  ? any_in(tainted, node->place, node->size)
                                  : depends(step, node->a) || depends(step, node->b);
    }
    tainted->is_compared = depends(step, flow->condition);
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++) {
        const bool is_tainted = depends(step, write->value) || depends(step, write->address);
        const DataOp op = write->value->op;
        if (write->address || write->place == offsetof(Registers, pc)) {
            tainted->has_escaped |= is_tainted;
            continue;
        }
        if (write->place == offsetof(Registers, status)) {
            tainted->is_compared |= is_tainted;
            continue;
        }
        memset(&tainted->words[write->place / 4], is_tainted, (write->size + 3) / 4);
        result.is_computed_with |= is_tainted && op != DATA_REGISTER && op != DATA_EXTEND;
        result.is_float_again |=
            is_tainted && op == DATA_OTHER && write->place >= offsetof(Registers, vector);
    }
    return result;
}

/* Whether the result would have gone further with other flags. */
static bool is_turned_down(const Result *before, const TaintedWords *after, const Registers *regs,
                           Step *step)
{
    Registers other = *regs;
    for (uint32_t flags = 0; flags < 16; flags++) {
        other.status = (regs->status & ~(15U << FLAGS_SHIFT)) | flags << FLAGS_SHIFT;
        const TaintedWords otherwise = propagate(*before, &other, step).tainted;
        bool goes_further = otherwise.has_escaped;
        for (size_t i = 0; i < REGISTER_WORDS; i++)
            goes_further |= otherwise.words[i] && !after->words[i];
        if (goes_further)
            return true;
    }
    return false;
}

Fate result_follow(Result *result, const Registers *regs, const Instruction *instruction,
                   GuestAddr *next)
{
    static Step step;
    const Opaque opaque = opaque_kind(instruction);
    if ((opaque == OPAQUE_FLOAT_COMPARISON && result->is_float_again) ||
        (opaque == OPAQUE_LANE_SELECTION && any_vector(&result->tainted)))
        return FATE_DISCARDED;
    const Result before = *result;
    *result = propagate(before, regs, &step);
    result->has_compared_floats |= opaque == OPAQUE_FLOAT_COMPARISON;

    bool jumps = false;
    *next = regs->pc + instruction->size;
    for (size_t i = 0; i < step.flow.write_count; i++) {
        const DataWrite *write = &step.flow.writes[i];
        if (!write->address && write->place == offsetof(Registers, pc)) {
            *next = align_down(write->value->value, 2);
            jumps = true;
        }
    }
    const bool is_conditional = step.flow.condition != NULL;
    const bool leaves = step.flow.traps || step.flow.flow != FLOW_JUMP;
    if (result->tainted.has_escaped)
        return FATE_USED;
    if (result->tainted.is_compared)
        return result->may_be_range_tested ? FATE_DISCARDED : FATE_USED;
    if (!any_in(&result->tainted, 0, sizeof(Registers)))
        return FATE_DISCARDED;
    if (is_conditional && jumps && result->has_compared_floats && !result->is_computed_with)
        return FATE_DISCARDED;
    if (is_conditional && is_turned_down(&before, &result->tainted, regs, &step))
        return FATE_DISCARDED;
    return leaves || ++result->steps == MOST_FOLLOWED_INSTRUCTIONS ? FATE_USED : FATE_OPEN;
}
