/*
 * Drops a write to a register or a flag when another replaces it before anything could look.
 * A possible fault and an exit both look at everything, so faults stay exact.
 */
#include "core/engine/ir/ir.h"

typedef struct Live {
    uint32_t registers;
    FlagSet flags;
} Live;

static const Live everything = {UINT32_MAX, SET_ALL};

FlagSet condition_reads(unsigned condition)
{
    static const FlagSet reads[] = {
        SET_Z, SET_C, SET_N, SET_V, SET_C | SET_Z, SET_N | SET_V, SET_N | SET_V | SET_Z,
    };
    return reads[condition / 2];
}

FlagSet flags_written(const Node *n)
{
    if (n->op == IR_ARITHMETIC || n->op == IR_SET_NZCV)
        return SET_ALL;
    if (n->op == IR_TEST)
        return n->kind;
    return n->op == IR_SET_FLAG ? (FlagSet)(1 << n->kind) : 0;
}

static bool is_needed(const Node *n, Live live)
{
    if (n->uses)
        return true;
    if (n->op < IR_LOAD)
        return false;
    if (n->op == IR_SET)
        return live.registers >> n->kind & 1;
    return !flags_written(n) || (flags_written(n) & live.flags);
}

static Live live_before(const Node *n, Live live, Live *at_labels)
{
    if (can_refuse(n) || n->op == IR_EXIT)
        return everything;
    if (n->op == IR_LABEL)
        at_labels[n->imm] = live;
    /* The code before a side exit runs on past it. */
    if (n->op == IR_LABEL && n->kind == LABEL_SIDE_EXIT)
        return everything;
    if (n->op == IR_BRANCH) {
        live.registers |= at_labels[n->imm].registers;
        live.flags |= at_labels[n->imm].flags;
    }
    if (n->op == IR_SET)
        live.registers &= ~(1U << n->kind);
    if (n->op == IR_GET)
        live.registers |= 1U << n->kind;
    live.flags = (live.flags & ~flags_written(n)) | n->reads;
    return live;
}

static void count_use(Ref operand)
{
    if (operand)
        node(operand)->uses++;
}

void ir_find_liveness(void)
{
    Live at_labels[MAX_LABELS];
    Live live = everything;
    FlagSet tested = 0;
    Ref next = ir.count;
    Ref next_reads[GUEST_REGISTERS] = {0};
    for (Ref ref = ir.count - 1; ref > 0; ref--) {
        Node *n = node(ref);
        n->next = next;
        if (!is_needed(n, live)) {
            n->op = IR_NOTHING;
            continue;
        }
        count_use(n->a);
        count_use(n->b);
        count_use(n->c);
        if (!is_pure(n)) {
            next = ref;
            if (n->op == IR_GET || n->op == IR_SET) {
                n->next_read = next_reads[n->kind];
                next_reads[n->kind] = n->op == IR_GET ? ref : 0;
            }
            live = live_before(n, live, at_labels);
            n->live = live.flags;
            n->tested = tested = (tested & ~flags_written(n)) | n->reads;
        }
    }
}
