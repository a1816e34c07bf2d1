/*
 * An instruction depends on a branch unless every path from the branch passes through it. The
 * branches come from the run, and the paths that were not taken from reading the code.
 */
#include "core/debug/origin/history/branches.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/sites.h"
#include "core/debug/origin/history/writes.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"

enum {
    /* Between a branch and what it decided: */
    MOST_INSTRUCTIONS = 4096,
    MOST_CALLS = 32,
    MOST_READ = 8192, /* instructions on the paths from one branch */
};

typedef struct PathStart {
    GuestAddr pc;
    unsigned conditional_left; /* in a Thumb IT block */
} PathStart;

typedef struct PathSearch {
    Machine *machine;
    InstructionSet isa;
    GuestAddr sought, avoided;
    bool abort_is_exit;
    PathStart *pending;
    struct {
        GuestAddr key;
    } * seen;
    bool exits;
    bool has_passed;   /* `sought` */
    unsigned arrivals; /* at `avoided` */
} PathSearch;

/* A call that is the last thing in its function cannot return either, whatever its name. */
static bool call_never_returns(const PathSearch *search, const Instruction *call, GuestAddr target)
{
    Symbols *symbols = search->machine->symbols;
    const GuestAddr next = call->address + call->size;
    Symbol symbol;
    return (target && symbols_at(symbols, target, &symbol) && library_never_returns(symbol.name)) ||
           symbols_content_at(symbols, next) == CONTENT_DATA ||
           (symbols_at(symbols, call->address, &symbol) && next == symbol.address + symbol.size);
}

static bool is_in_function_of(const PathSearch *search, GuestAddr pc, GuestAddr other)
{
    Symbol function;
    return other && symbols_at(search->machine->symbols, other, &function) &&
           pc - function.address < function.size;
}

static void follow_path(PathSearch *search, PathStart at)
{
    Instruction instruction;
    for (; at.pc != search->avoided || !hmlenu(search->seen); at.pc += instruction.size) {
        if (hmgeti(search->seen, at.pc) >= 0 || hmlenu(search->seen) >= MOST_READ ||
            !instruction_fetch(search->machine->memory, search->isa, at.pc, &instruction))
            return;
        search->has_passed |= at.pc == search->sought;
        hmputs(search->seen, (typeof(*search->seen)){at.pc});
        Effect effect = instruction_effect(&instruction);
        const GuestAddr target = effect.target & ~(GuestAddr)1;
        effect.conditional |= at.conditional_left > 0;
        at.conditional_left = at.conditional_left ? at.conditional_left - 1 : effect.it_length;
        if (effect.control == CONTROL_CALL && call_never_returns(search, &instruction, target)) {
            search->exits |= search->abort_is_exit;
            if (!effect.conditional)
                return;
        } else if (effect.control == CONTROL_JUMP && target) {
            arrput(search->pending, ((PathStart){.pc = target}));
        } else if (effect.control == CONTROL_JUMP || effect.control == CONTROL_RETURN) {
            /* A table of jumps may lead anywhere. */
            search->exits = true;
            search->has_passed |=
                effect.control == CONTROL_JUMP && is_in_function_of(search, at.pc, search->sought);
        }
        if (effect_ends_block(&effect))
            return;
    }
    search->arrivals++;
}

/* Reads every path from an instruction, up to where it reaches `avoided`. */
static PathSearch search_paths(Past *past, InstructionSet isa, PathStart start, GuestAddr sought,
                               GuestAddr avoided, bool abort_is_exit)
{
    PathSearch search = {past->machine, isa, sought, avoided, .abort_is_exit = abort_is_exit};
    arrput(search.pending, start);
    while (arrlenu(search.pending))
        follow_path(&search, arrpop(search.pending));
    arrfree(search.pending);
    hmfree(search.seen);
    return search;
}

static InstructionSet current_isa(const Past *past)
{
    return registers_isa(&past_thread(past)->regs, past->machine->target.arch);
}

/* `next` is where the branch went, and `decided` the instruction in question. */
static bool decides(Past *past, InstructionSet isa, GuestAddr branch, GuestAddr next,
                    GuestAddr decided, BranchTarget target)
{
    Instruction instruction;
    if (!instruction_fetch(past->machine->memory, isa, branch, &instruction))
        return false;
    const Control control = instruction_effect(&instruction).control;
    if (control != CONTROL_JUMP && control != CONTROL_RETURN)
        return false;
    const PathSearch paths =
        search_paths(past, isa, (PathStart){branch, 1}, 0, target == TARGET_RETURN ? next : decided,
                     target == TARGET_ABORT);
    return paths.exits || target == TARGET_ASSERTION ||
           (target == TARGET_RETURN && paths.arrivals > 1);
}

bool find_deciding_branch(Past *past, uint64_t moment, BranchTarget target, uint64_t *branch)
{
    if (!past_go(past, moment))
        return false;
    const uint32_t thread = past_thread(past)->id;
    const GuestAddr pc = past_thread(past)->regs.pc;
    const CallDepth depth = call_depth_of(past->debugger, past_thread(past));
    const InstructionSet isa = current_isa(past);
    GuestAddr next = pc;
    unsigned calls = 0;
    *branch = moment;
    for (unsigned i = 0; i < MOST_INSTRUCTIONS && calls < MOST_CALLS && *branch; i++) {
        const Executed *executed = past_executed(past, --*branch);
        if (!executed)
            return false;
        if (executed->thread != thread) {
            *branch = history_last_ran(past->debugger, thread, *branch + 1);
        } else if (executed->depth.stack != depth.stack || executed->depth.calls < depth.calls) {
            return false;
        } else if (executed->depth.calls > depth.calls) {
            calls++;
            if (!find_call(past, *branch, executed->depth.calls - depth.calls - 1, 0, branch))
                return false;
            ++*branch; /* the call itself is read next */
        } else if (executed->tests && decides(past, isa, executed->pc, next, pc, target)) {
            return true;
        } else {
            next = executed->pc;
        }
    }
    return false;
}

static bool reaches(Past *past, GuestAddr from, GuestAddr to, GuestAddr avoided)
{
    return from == to ||
           search_paths(past, current_isa(past), (PathStart){.pc = from}, to, avoided, true)
               .has_passed;
}

bool branch_ends_loop(Past *past, uint64_t moment, const CountedLoop *loop)
{
    if (!past_go(past, moment))
        return false;
    const GuestAddr branch = past_thread(past)->regs.pc;
    return search_paths(past, current_isa(past), (PathStart){branch, 1}, 0, loop->update, true)
               .exits &&
           reaches(past, loop->body, branch, loop->start) &&
           reaches(past, loop->body, loop->update, loop->start) &&
           reaches(past, loop->update, loop->body, loop->start);
}

bool can_repeat(Past *past, GuestAddr pc, GuestAddr avoided)
{
    Instruction instruction;
    return instruction_fetch(past->machine->memory, current_isa(past), pc, &instruction) &&
           pc + instruction.size != avoided && reaches(past, pc + instruction.size, pc, avoided);
}

static const DataNode *first_operand(const DataNode *node, bool stops_at_sum)
{
    while (node->a && node->op != DATA_LOAD &&
           !(stops_at_sum && (node->op == DATA_SUBTRACT || node->op == DATA_ADD)))
        node = node->a;
    return node;
}

/* A 32-bit comparison has a condition too, from which it computes the carry. */
static bool tests_flags(const DataFlow *flow)
{
    const DataNode *source = flow->condition ? first_operand(flow->condition, false) : NULL;
    return source && source->op == DATA_REGISTER && source->place == offsetof(Registers, status);
}

bool is_conditional_at(Past *past, uint64_t moment)
{
    return past_go(past, moment) && tests_flags(past_flow(past));
}

const DataNode *comparison_at(Past *past, uint64_t moment)
{
    const DataFlow *flow = past_go(past, moment) ? past_flow(past) : NULL;
    for (size_t i = flow ? flow->write_count : 0; i-- > 0;) {
        if (!flow->writes[i].address && flow->writes[i].place == offsetof(Registers, status))
            return first_operand(flow->writes[i].value, true);
    }
    return NULL;
}

const DataNode *go_to_comparison(Past *past, uint64_t moment)
{
    if (!past_go(past, moment))
        return NULL;
    if (!tests_flags(past_flow(past)))
        return past->flow.condition;
    const Location flags = {false, offsetof(Registers, status), sizeof(uint32_t),
                            past_thread(past)->id, moment};
    const Writer writer = find_register_writer(past, flags, NULL, false);
    return writer.kind == WRITER_INSTRUCTION ? comparison_at(past, writer.moment) : NULL;
}
