/*
 * Whether a new SP was computed from the old, which makes it growth, or came from elsewhere, which
 * makes it a switch. It reads the code that leads to the write, so that the answer does not depend
 * on where blocks happen to start.
 */
#include "core/engine/unicorn/decode.h"

enum {
    LOOK_BACK_BYTES = 96
};

typedef struct Derived {
    bool temps[TCG_MAX_TEMPS];
    bool new_sp;
} Derived;

static bool *flag_of(Derived *derived, TCGArg argument)
{
    return &derived->temps[temp_idx(unicorn.tcg, arg_temp(argument))];
}

static void follow_op(Derived *derived, const TCGOp *op)
{
    unsigned results = op_result_count(op);
    bool from_sp = false;
    for (unsigned i = 0; i < op_operand_count(op) && !op_loads(op); i++) {
        TCGArg operand = op->args[results + i];
        from_sp |= arg_temp(operand) == unicorn.sp || *flag_of(derived, operand);
    }
    for (unsigned i = 0; i < results; i++) {
        *flag_of(derived, op->args[i]) = from_sp;
        if (arg_temp(op->args[i]) == unicorn.sp)
            derived->new_sp = from_sp;
    }
}

/* A call leaves its own values in the argument registers. Nothing flows past a return. */
static void follow_flow(Derived *derived, Flow flow)
{
    TCGContext *tcg = unicorn.tcg;
    if (flow == FLOW_RETURN)
        memset(derived->temps, 0, sizeof derived->temps);
    for (size_t i = 0; flow == FLOW_CALL && i < (engine_is_64_bit() ? 19 : 4); i++) {
        *flag_of(derived, engine_is_64_bit() ? tcgv_i64_arg(tcg, tcg->cpu_X[i])
                                             : tcgv_i32_arg(tcg, tcg->cpu_R[i])) = false;
    }
}

/* False if decoding from `key` on steps over `target`, as Thumb code can. */
static bool follow_code(Derived *derived, CodeKey key, GuestAddr target)
{
    memset(derived, 0, sizeof *derived);
    while (key_pc(key) <= target) {
        TranslationBlock tb = {0};
        Fault fault;
        const DecodedBlock *block = decode_block(key, 1, DECODE_TO_READ, &tb, &fault);
        if (!block)
            return false;
        TCGOp *op;
        QTAILQ_FOREACH(op, &unicorn.tcg->ops, link)
        follow_op(derived, op);
        if (key_pc(key) == target)
            return true;
        follow_flow(derived, block->flow);
        key += block->size;
    }
    return false;
}

bool engine_sp_is_derived(void)
{
    CodeKey key = vcpu.running->position().key;
    GuestAddr pc = key_pc(key);
    unsigned step = key & 1 ? 2 : 4;
    Derived derived;
    for (GuestAddr start = pc - min_u64(pc, LOOK_BACK_BYTES); start <= pc; start += step) {
        if (follow_code(&derived, start | (key & 1), pc))
            return derived.new_sp;
    }
    return false;
}
