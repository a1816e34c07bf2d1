/*
 * Proves that an iteration repeats for ever. Whatever differs between its start and its end is
 * marked as changing, along with all that is computed from it. If no test, address or jump depends
 * on anything marked, every later iteration is the same.
 */
#include "core/debug/origin/slice/iterations.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/sites.h"

#include <string.h>

enum {
    MOST_PASSES = 8,
    MOST_WRAPPERS = 4,
    ARGUMENT_REGISTERS = 2, /* in which an object that a call only changes is passed */
    COMPARED_ROUNDS = 2,    /* of a recursion's frames, as a call may read its caller's */
    LARGEST_DESCENT = 1 << 20,
    MOST_ROUNDS = 1 << 28, /* that any stack has room for */
};

typedef enum Mark {
    MARK_SAME,
    /* A pointer to a recursion's own frame or new block: it differs, but to no effect. */
    MARK_MOVED,
    MARK_CHANGING,
    /* It need not go on changing by equal steps, as a remainder does not. */
    MARK_IRREGULAR,
} Mark;

/* A byte of memory, or with REGISTER_KEY a byte of Registers. An stb_ds map. */
typedef struct MarkedByte {
    uint64_t key;
    uint8_t value;
} MarkedByte;

static void mark(MarkedByte **marks, uint64_t key, uint64_t size, Mark value)
{
    for (uint64_t i = 0; i < size; i++) {
        if (value)
            hmput(*marks, key + i, value);
        else
            (void)hmdel(*marks, key + i);
    }
}

static Mark mark_of(MarkedByte **marks, uint64_t key, unsigned size)
{
    Mark most = MARK_SAME;
    for (unsigned i = 0; i < size; i++)
        most = max_u64(most, hmget(*marks, key + i));
    return most;
}

static void mark_difference(MarkedByte **marks, uint64_t key, unsigned size, uint64_t before,
                            uint64_t after, const Iteration *iteration)
{
    if (iteration->descent && before - after == iteration->descent &&
        after >= iteration->sp - 2 * iteration->descent && before < iteration->depth.stack)
        return mark(marks, key, size, MARK_MOVED);
    for (unsigned i = 0; i < size; i++) {
        if ((uint8_t)((before ^ after) >> 8 * i))
            mark(marks, key + i, 1, MARK_CHANGING);
    }
}

/* Where the next iteration has what this one has at an address: a recursion's frames move down. */
static bool is_in_frames(const Iteration *iteration, uint64_t key)
{
    return iteration->descent &&
           key - (iteration->sp - iteration->descent) < (COMPARED_ROUNDS + 1) * iteration->descent;
}

static bool is_compared(const Iteration *iteration, uint64_t key)
{
    return key - iteration->sp < COMPARED_ROUNDS * iteration->descent;
}

/* The bytes that the next iteration finds other than this one did. */
static bool find_changes(Past *past, const Iteration *iteration, MarkedByte **marks)
{
    const unsigned word = past_word_size(past);
    struct {
        GuestAddr key;
        uint64_t value;
    } *before = NULL;
    for (uint64_t moment = iteration->start; moment < iteration->end; moment++) {
        const Executed *executed = past_executed(past, moment);
        for (GuestAddr at = executed ? align_down(executed->stored.start, word) : 0;
             executed && at < executed->stored.end; at += word) {
            if (!is_in_frames(iteration, at))
                hmput(before, at, 0);
        }
    }
    for (GuestAddr at = iteration->sp; is_compared(iteration, at); at += word)
        hmput(before, at, 0);
    bool is_whole = past_go(past, iteration->start);
    const Registers regs = past_thread(past)->regs;
    /* A recursion's heap may grow. */
    for (size_t i = 0; i < hmlenu(before); i++)
        is_whole &= mem_peek(past->machine->memory, before[i].key, &before[i].value, word) ||
                    iteration->descent;
    is_whole &= past_go(past, iteration->end);
    for (size_t i = 0; is_whole && i < hmlenu(before); i++) {
        const GuestAddr at = before[i].key;
        uint64_t after = 0;
        is_whole =
            mem_peek(past->machine->memory,
                     at - (is_compared(iteration, at) ? iteration->descent : 0), &after, word);
        mark_difference(marks, at, word, before[i].value, after, iteration);
    }
    for (size_t at = 0; is_whole && at < sizeof regs; at += sizeof(uint64_t)) {
        uint64_t first;
        uint64_t last;
        memcpy(&first, (const uint8_t *)&regs + at, sizeof first);
        memcpy(&last, (const uint8_t *)&past_thread(past)->regs + at, sizeof last);
        mark_difference(marks, REGISTER_KEY + at, sizeof first, first, last, iteration);
    }
    hmfree(before);
    return is_whole;
}

/* A moved pointer stays one while it is copied, offset or aligned. */
static Mark mark_of_result(const Past *past, const DataNode *node, Mark a, Mark b)
{
    if (max_u64(a, b) != MARK_MOVED)
        return max_u64(a, b);
    if (a == b && node->op == DATA_SUBTRACT)
        return MARK_SAME;
    return past_is_pointer(past, node->value) ? MARK_MOVED : MARK_CHANGING;
}

/*
 * Whether the two sides of a test, in this round and the two before, have a difference that moves
 * by equal steps and would not reach zero on any stack. So it is with a count that has missed its
 * end.
 */
static bool is_out_of_reach(Past *past, Iteration *iteration, uint64_t test)
{
    const uint64_t length = iteration->end - iteration->start;
    int64_t differences[3];
    GuestAddr pc = 0;
    bool is_pointer = false;
    for (size_t i = 0; i < COUNT_OF(differences); i++) {
        const Executed *executed =
            test > i * length ? past_executed(past, test - i * length) : NULL;
        pc = executed && !i ? executed->pc : pc;
        const DataNode *node =
            executed && executed->pc == pc ? go_to_comparison(past, test - i * length) : NULL;
        if (!node || !node->is_known || (node->op != DATA_SUBTRACT && node->op != DATA_ADD))
            return false;
        is_pointer = !node->b->value && past_is_pointer(past, node->a->value);
        differences[i] = sign_extend(node->value, 8 * node->size);
    }
    const int64_t step = (int64_t)((uint64_t)differences[0] - (uint64_t)differences[1]);
    if (!step || step == INT64_MIN ||
        (uint64_t)differences[1] - (uint64_t)differences[2] != (uint64_t)step)
        return false;
    if (is_pointer && iteration->has_unexamined_call)
        return false;
    /* A count that has only just left its limit may be about to start again. */
    const uint64_t rounds = (iteration->depth.stack - iteration->sp) / iteration->descent;
    const uint64_t steps = llabs(differences[0] / 2) / llabs(step);
    const bool recedes = (step > 0) == (differences[0] > 0) && steps > rounds / 3;
    iteration->receding_test = recedes && !is_pointer ? test : iteration->receding_test;
    return recedes || (is_pointer && steps > MOST_ROUNDS);
}

/* Whether it compares a moved pointer with null, which turns out the same wherever that lies. */
static bool tests_moved_pointer(const DataFlow *flow, const Mark *of_nodes)
{
    for (size_t i = 0; i < flow->node_count; i++) {
        const DataNode *node = &flow->nodes[i];
        if (node->op == DATA_SUBTRACT)
            return of_nodes[i] == MARK_MOVED && node->b->op == DATA_CONSTANT && !node->b->value;
    }
    return false;
}

/* Which nodes are computed from a changing value by more than adding and copying, or are
 * narrow enough to wrap round. */
static void find_irregular_nodes(const DataFlow *flow, const Mark *of_nodes, bool *is_irregular)
{
    for (size_t i = 0; i < flow->node_count; i++) {
        const DataNode *node = &flow->nodes[i];
        is_irregular[i] = node->op == DATA_MULTIPLY || node->op == DATA_AND ||
                          node->op == DATA_SHIFT_RIGHT || node->op == DATA_OTHER ||
                          (node->op == DATA_EXTEND && node->bits < 32) ||
                          (node->op == DATA_LOAD && node->size < sizeof(uint32_t));
        for (size_t j = 0; j < i; j++)
            is_irregular[i] |=
                is_irregular[j] && (node->a == &flow->nodes[j] || node->b == &flow->nodes[j]);
        is_irregular[i] &= of_nodes[i] == MARK_CHANGING;
    }
}

/* False if what the instruction does, as opposed to what it computes, depends on a change. */
static bool propagate_marks(Past *past, Iteration *iteration, MarkedByte **marks)
{
    const DataFlow *flow = past_flow(past);
    Mark of_nodes[MOST_DATA_NODES];
#define MARK(node)                                                                                 \
    (!(node)                                            ? MARK_SAME                                \
     : (size_t)((node)-flow->nodes) >= flow->node_count ? MARK_CHANGING                            \
                                                        : of_nodes[(node)-flow->nodes])
    bool is_invariant = true;
    for (size_t i = 0; i < flow->node_count; i++) {
        const DataNode *node = &flow->nodes[i];
        const Mark a = MARK(node->a);
        if (node->op == DATA_OTHER && node->is_known && !node->a && !node->b) {
            /* Such as FPSCR, which a comparison of floats sets in a way that no flow shows. */
            of_nodes[i] = mark_of(marks, REGISTER_KEY + offsetof(Registers, fpscr),
                                  sizeof(Registers) - offsetof(Registers, fpscr));
        } else if (node->op == DATA_REGISTER) {
            of_nodes[i] = mark_of(marks, REGISTER_KEY + node->place, node->size);
        } else if (node->op == DATA_LOAD) {
            const bool is_older_frame = a == MARK_MOVED && node->place >= iteration->sp &&
                                        node->place < iteration->depth.stack &&
                                        !is_compared(iteration, node->place);
            of_nodes[i] = is_older_frame ? MARK_CHANGING : mark_of(marks, node->place, node->size);
            is_invariant &= a < MARK_CHANGING;
        } else {
            /* A routine that takes no operand reads something else, such as the clock. */
            of_nodes[i] = !node->is_known && node->op == DATA_OTHER
                              ? MARK_CHANGING
                              : mark_of_result(past, node, a, MARK(node->b));
        }
    }
    /* An instruction that seems to do nothing but advance PC has set the flags in a routine. */
    const bool seems_idle =
        flow->write_count == 1 && flow->writes[0].value->op == DATA_CONSTANT && !flow->condition;
    for (size_t i = 0; seems_idle && i < flow->node_count; i++) {
        if (of_nodes[i])
            mark(marks, REGISTER_KEY + offsetof(Registers, status), sizeof(uint32_t),
                 MARK_CHANGING);
    }
    const Mark tested = MARK(flow->condition);
    bool is_irregular[MOST_DATA_NODES];
    find_irregular_nodes(flow, of_nodes, is_irregular);
    is_invariant &= !(flow->traps && iteration->descent);
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++) {
        const bool is_register = !write->address;
        const bool jumps = is_register && write->place == offsetof(Registers, pc);
        /* A signed return address differs from one frame to the next. */
        is_invariant &= MARK(write->address) < MARK_CHANGING &&
                        !(jumps && MARK(write->value) && flow->flow != FLOW_RETURN);
        const bool sets_flags = is_register && write->place == offsetof(Registers, status);
        const size_t node = (size_t)(write->value - flow->nodes);
        Mark written = MARK(write->value);
        if (sets_flags && !iteration->has_unexamined_call && tests_moved_pointer(flow, of_nodes))
            written = MARK_SAME;
        else if (!sets_flags && node < flow->node_count && is_irregular[node])
            written = MARK_IRREGULAR;
        if (!jumps)
            mark(marks, write->place + (is_register ? REGISTER_KEY : 0), write->size, written);
    }
#undef MARK
    return is_invariant &&
           (tested < (iteration->has_unexamined_call ? MARK_MOVED : MARK_CHANGING) ||
            (tested != MARK_IRREGULAR && iteration->descent &&
             is_out_of_reach(past, iteration, past->machine->instructions)));
}

/* The moment after the call that is open at `moment`, or the iteration's end. */
static uint64_t end_of_call(Past *past, const Iteration *iteration, uint64_t moment)
{
    const Executed *executed = past_executed(past, moment);
    const size_t calls = executed ? executed->depth.calls : 0;
    while (moment < iteration->end && (executed = past_executed(past, moment)) &&
           executed->depth.calls >= calls)
        moment++;
    return moment;
}

/* Takes all that a call stored for changing. */
static void pass_call(Past *past, uint64_t entered, uint64_t returned, MarkedByte **marks)
{
    for (uint64_t moment = entered; moment < returned; moment++) {
        const Executed *executed = past_executed(past, moment);
        if (executed)
            mark(marks, executed->stored.start, executed->stored.end - executed->stored.start,
                 MARK_CHANGING);
    }
    const bool is_pointer =
        past_go(past, returned) && past_is_pointer(past, past_thread(past)->regs.r[0]);
    mark(marks, REGISTER_KEY, sizeof(uint64_t), is_pointer ? MARK_MOVED : MARK_CHANGING);
}

/* Whether a call wrote to the object that it returned, and had not been given that. */
static bool makes_its_result(Past *past, uint64_t entered, uint64_t returned)
{
    const GuestAddr result = past_go(past, returned) ? past_thread(past)->regs.r[0] : 0;
    bool is_made = false;
    for (uint64_t moment = entered; result && moment < returned; moment++) {
        const Executed *executed = past_executed(past, moment);
        is_made |= executed && executed->stored.start == result;
    }
    for (size_t i = 0; i < ARGUMENT_REGISTERS; i++)
        is_made &= past_go(past, entered) && past_thread(past)->regs.r[i] != result;
    return is_made;
}

/* A recursion may allocate, copy and print as it goes. */
static bool enters_producer(Past *past)
{
    const GuestAddr pc = past_thread(past)->regs.pc;
    Symbol function;
    return symbols_at(past->machine->symbols, pc, &function) && function.address == pc &&
           library_only_produces(function.name);
}

/* So may its own constructors, by any means. Gives the entry of one that is open at `moment`, or 0.
 */
static uint64_t constructor_around(Past *past, const Iteration *iteration, uint64_t moment)
{
    uint64_t call;
    for (unsigned i = 0; i < MOST_WRAPPERS && find_call(past, moment, 0, iteration->start, &call);
         i++) {
        const uint64_t returned = end_of_call(past, iteration, call + 1);
        if (returned == iteration->end)
            break;
        if (makes_its_result(past, call + 1, returned))
            return call + 1;
        moment = call;
    }
    return 0;
}

/* The first moment that depends on a change, or else the end. `passed` lists entries of calls. */
static uint64_t run_with_marks(Past *past, Iteration *iteration, const uint64_t *passed,
                               MarkedByte **marks)
{
    uint64_t moment = iteration->start;
    while (moment < iteration->end && past_go(past, moment)) {
        const bool is_passed =
            iteration->descent && (is_among(passed, moment) || enters_producer(past));
        const uint64_t returned = is_passed ? end_of_call(past, iteration, moment) : moment;
        if (returned > moment && returned < iteration->end) {
            pass_call(past, moment, returned, marks);
            moment = returned;
        } else if (past_go(past, moment) && propagate_marks(past, iteration, marks)) {
            moment++;
        } else {
            break;
        }
    }
    return moment;
}

/* Adds those that an iteration has left to those that one starts with. False if none is new. */
static bool carry_over(const Iteration *iteration, MarkedByte *left, MarkedByte **marks)
{
    bool has_grown = false;
    for (size_t i = 0; i < hmlenu(left); i++) {
        const bool moves = is_in_frames(iteration, left[i].key);
        const uint64_t key = left[i].key + (moves ? iteration->descent : 0);
        if ((!moves || is_compared(iteration, key)) && hmget(*marks, key) < left[i].value) {
            hmput(*marks, key, left[i].value);
            has_grown = true;
        }
    }
    return has_grown;
}

bool iteration_repeats(Past *past, Iteration *iteration)
{
    MarkedByte *marks = NULL;
    bool is_invariant = !iteration->is_interleaved && iteration->descent <= LARGEST_DESCENT &&
                        find_changes(past, iteration, &marks);
    uint64_t *passed = NULL;
    bool has_grown = hmlenu(marks) != 0;
    for (unsigned pass = 0; is_invariant && has_grown; pass++) {
        MarkedByte *left = NULL;
        for (size_t i = 0; i < hmlenu(marks); i++)
            hmputs(left, marks[i]);
        const uint64_t reached = run_with_marks(past, iteration, passed, &left);
        const uint64_t constructor = reached < iteration->end && iteration->descent
                                         ? constructor_around(past, iteration, reached)
                                         : 0;
        iteration->has_unexamined_call |= constructor != 0;
        if (constructor)
            arrput(passed, constructor);
        else
            has_grown = carry_over(iteration, left, &marks);
        is_invariant = pass < MOST_PASSES && (constructor || reached == iteration->end);
        hmfree(left);
    }
    arrfree(passed);
    hmfree(marks);
    return is_invariant;
}

Iteration iteration_between(Past *past, uint64_t start, uint64_t end)
{
    Iteration iteration = {start, end, .is_interleaved = !past_go(past, start)};
    if (iteration.is_interleaved)
        return iteration;
    const uint32_t thread = past_thread(past)->id;
    iteration.sp = past_thread(past)->regs.sp;
    iteration.depth = call_depth_of(past->debugger, past_thread(past));
    for (uint64_t moment = start; moment < end; moment++) {
        const Executed *executed = past_executed(past, moment);
        iteration.is_interleaved |= !executed || executed->thread != thread;
        iteration.traps |= executed && executed->traps;
    }
    iteration.is_interleaved |= !past_go(past, end);
    if (!iteration.is_interleaved &&
        call_depth_of(past->debugger, past_thread(past)).calls > iteration.depth.calls)
        iteration.descent = iteration.sp - past_thread(past)->regs.sp;
    return iteration;
}
