/*
 * Lifts the blocks of a hot path one after another, as one block with side exits.
 *
 * This is sound because only a jump is removed. No path ever joins the trace, so what the lifter
 * knows of the registers at the end of one block holds at the start of the next. A side exit keeps
 * all the code of the way that it stands for, and like any exit it sees the whole guest state.
 */
#include "core/engine/lift/lift.h"

#include "core/engine/lift/lifter.h"
#include "core/engine/shared/counters.h"

/* The last instruction's nodes are `[branch ... first_exit label] ... last_exit`. */
typedef struct Ending {
    Node *branch, *first_exit, *label, *last_exit;
} Ending;

/* False if the instruction has some other shape. */
static bool find_ending(Ending *ending)
{
    Node **const order[] = {&ending->branch, &ending->first_exit, &ending->label,
                            &ending->last_exit};
    static const IrOp ops[] = {IR_BRANCH, IR_EXIT, IR_LABEL, IR_EXIT};
    size_t next = 0;
    *ending = (Ending){0};
    for (Node *n = node(lifter.first_node); n < node(ir.count); n++) {
        /* A helper may have changed FPSCR, for which the rest of the trace is translated. */
        if (n->op == IR_CALL)
            return false;
        /* A side exit is emitted last, when the values from before its branch are gone. */
        Ref operands[] = {n->a, n->b, n->c};
        for (size_t i = 0; ending->branch && i < COUNT_OF(operands); i++) {
            if (operands[i] && node(operands[i]) < ending->branch && !is_constant(operands[i]))
                return false;
        }
        if (n->op < IR_BRANCH)
            continue;
        if (next == 0 && n->op == IR_EXIT)
            next = 3;
        if (next == COUNT_OF(ops) || n->op != ops[next])
            return false;
        *order[next++] = n;
    }
    return next == COUNT_OF(ops) && (!ending->branch || ending->branch->a);
}

static bool jumps_to(const Node *exit, CodeKey key)
{
    return exit && exit->kind == EXIT_JUMP && is_constant(exit->a) &&
           (CodeKey)node(exit->a)->imm == key;
}

/* What is known of how often the trace runs on past the block just lifted. */
typedef struct PreviousCounts {
    CountId entry; /* or 0 if nothing is known */
    CountId side_exit;
} PreviousCounts;

static void note_side_exit(PreviousCounts *previous, const Node *start, const Node *exit)
{
    while (start < exit && start->op != IR_COUNT)
        start++;
    previous->side_exit = start < exit ? (CountId)start->imm : 0;
    if (!previous->side_exit)
        previous->entry = 0;
}

/* A block's count needs no code if the counts before it tell how often it is reached. */
static PreviousCounts derive_count(Node *count, PreviousCounts before)
{
    if (count->op != IR_COUNT)
        return (PreviousCounts){0};
    if (before.entry && count->imm) {
        counters_derive((CountId)count->imm, before.entry, before.side_exit);
        count->kind = COUNT_DERIVED;
    }
    return (PreviousCounts){.entry = (CountId)count->imm};
}

/* Removes the exit to `key` from the block just lifted, and makes the other one a side exit. */
static bool run_on_to(CodeKey key, PreviousCounts *previous)
{
    Ending ending;
    if (!find_ending(&ending))
        return false;
    if (jumps_to(ending.last_exit, key)) {
        ending.last_exit->op = IR_NOTHING;
        if (!ending.branch)
            return true;
        note_side_exit(previous, ending.branch, ending.first_exit);
        ending.branch[1] = *ending.label;
        ending.label->op = IR_NOTHING;
        ending.label = &ending.branch[1];
        ending.branch->kind = BRANCH_IF_ZERO;
    } else if (jumps_to(ending.first_exit, key)) {
        note_side_exit(previous, ending.label, ending.last_exit);
        ending.first_exit->op = IR_NOTHING;
    } else {
        return false;
    }
    ending.branch->kind |= BRANCH_TO_SIDE_EXIT;
    ending.label->kind = LABEL_SIDE_EXIT;
    return true;
}

unsigned lift_trace(Block *const *parts, unsigned count)
{
    unsigned joined = 0;
    PreviousCounts previous = {0};
    lift_start();
    do {
        const Block *part = parts[joined++];
        TranslationBlock tb = {0};
        const GuestAddr next = joined < count ? key_pc(parts[joined]->key) : 0;
        const DecodedBlock *decoded =
            decode_for_trace(part->key & ~KEY_PLAIN, joined == 1, next, &tb);
        if (!decoded || decoded->compared || decoded->size != part->size ||
            decoded->instructions[0].probes.callbacks)
            return 0;
        Node *entry_count = node(ir.count);
        const unsigned lifted = lift_decoded(decoded);
        previous = derive_count(entry_count, previous);
        if (lifted < decoded->count)
            break;
    } while (joined < count && run_on_to(parts[joined]->key & ~KEY_PLAIN, &previous));
    lift_finish();
    return ir.instructions ? joined : 0;
}
