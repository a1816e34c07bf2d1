/*
 * Computes control dependence. An instruction depends on a branch unless every path from the branch
 * passes through it. The branches come from the run, and the paths that were not taken from reading
 * the code.
 */
#include "core/debug/origin/history/branches.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/sites.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"

enum {
    /* Between a branch and what it decided: */
    MOST_INSTRUCTIONS = 4096,
    MOST_CALLS = 32,
    FEW_CALLS = 2,
    LONGEST_STRAIGHT_RUN = 16,
    MOST_BEFORE_USE = 1024, /* from a branch that skipped a store to the use of the old value */
    ARM_CALLEE_SAVED = 0xff0,
    A64_CALLEE_SAVED = 0x3ff80000,
    MOST_READ = 8192, /* instructions on the paths from one branch */
};

typedef struct PathStart {
    GuestAddr pc;
    unsigned conditional_left; /* in a Thumb IT block */
    uint64_t holders;          /* a bit for each register that points to the search's object */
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
    /* A store to the member of this object that `load` reads is sought, or with 0 none. */
    GuestAddr object;
    Effect load;
    uint64_t assigned; /* or else a write to the register with this bit */
    StoreTest *test;   /* or a store that this accepts */
    void *context;
    GuestAddr store;
    uint64_t kept; /* a bit for each register that a path must not write */
    bool calls_clobber;
    bool ends_at_return; /* so any store in the call would have been in time */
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

/* The registers that point to the object after an instruction. The machine is at the branch. */
static uint64_t track_object(PathSearch *search, const Effect *effect, PathStart at)
{
    Machine *machine = search->machine;
    const bool is_arm = machine->target.arch == ARCH_ARM;
    if (effect->control == CONTROL_CALL)
        return at.holders &
               ((is_arm ? ARM_CALLEE_SAVED : A64_CALLEE_SAVED) | (uint64_t)1 << REG_SP);
    const bool is_based = at.holders >> effect->rn & 1 && effect->rm == REG_NONE;
    if (effect->operation == OP_STORE && is_based && !search->store &&
        effect->size == search->load.size && effect->immediate == search->load.immediate)
        search->store = at.pc;
    if (effect->operation >= OP_STORE)
        return at.holders;
    bool holds = effect->operation == OP_ADD && is_based && !effect->immediate;
    /* Unoptimised code reads the pointer from its frame each time. */
    const Registers *regs = &machine_current_thread(machine)->regs;
    if (effect->operation == OP_LOAD && effect->rm == REG_NONE &&
        (effect->rn == REG_SP || effect->rn == frame_pointer_of(search->isa))) {
        const GuestAddr frame = effect->rn == REG_SP ? regs->sp : regs->r[effect->rn];
        holds = machine_word_at(machine, frame + effect->immediate) == search->object;
    }
    return (at.holders & ~((uint64_t)1 << effect->rd)) | (uint64_t)holds << effect->rd;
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
        if (search->object)
            at.holders = track_object(search, &effect, at);
        if (!search->store && effect.operation < OP_STORE && search->assigned >> effect.rd & 1)
            search->store = at.pc;
        if (!search->store && effect.operation == OP_STORE && search->test &&
            search->test(search->context, at.pc))
            search->store = at.pc;
        if (search->kept && (effect.control == CONTROL_CALL ? search->calls_clobber
                             : effect.control == CONTROL_JUMP
                                 ? !target
                                 : effect.operation < OP_STORE && search->kept >> effect.rd & 1))
            return;
        effect.conditional |= at.conditional_left > 0;
        at.conditional_left = at.conditional_left ? at.conditional_left - 1 : effect.it_length;
        if (effect.control == CONTROL_CALL && call_never_returns(search, &instruction, target)) {
            search->exits |= search->abort_is_exit;
            if (!effect.conditional)
                return;
        } else if (effect.control == CONTROL_JUMP && target) {
            arrput(search->pending, ((PathStart){target, .holders = at.holders}));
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

static void follow_paths(PathSearch *search, PathStart start)
{
    arrput(search->pending, start);
    while (arrlenu(search->pending))
        follow_path(search, arrpop(search->pending));
}

/* Reads every path from an instruction, up to where it reaches `avoided`. */
static PathSearch search_paths(Past *past, InstructionSet isa, PathStart start, GuestAddr sought,
                               GuestAddr avoided, bool abort_is_exit)
{
    PathSearch search = {past->machine, isa, sought, avoided, .abort_is_exit = abort_is_exit};
    follow_paths(&search, start);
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
        search_paths(past, isa, (PathStart){branch, .conditional_left = 1}, 0,
                     target == TARGET_RETURN ? next : decided, target == TARGET_ABORT);
    return paths.exits || target == TARGET_ASSERTION ||
           (target == TARGET_RETURN && paths.arrivals > 1);
}

bool call_walk_begin(Past *past, uint64_t moment, CallWalk *walk)
{
    if (!past_go(past, moment))
        return false;
    const GuestThread *thread = past_thread(past);
    *walk = (CallWalk){moment, thread->id, .depth = call_depth_of(past->debugger, thread)};
    return true;
}

/* Each call takes a search, so passing more than a few is work that may be left undone. */
static bool pass_call(Past *past, CallWalk *walk, size_t outward)
{
    const bool sets_budget = ++walk->calls > FEW_CALLS && past->budget == UINT64_MAX;
    if (sets_budget)
        past->budget = MOST_OPTIONAL_WORK;
    const bool found = find_call(past, walk->moment, outward, 0, &walk->moment);
    if (sets_budget)
        past->budget = UINT64_MAX;
    return found;
}

const Executed *call_walk_back(Past *past, CallWalk *walk)
{
    while (walk->instructions++ < MOST_INSTRUCTIONS && walk->calls < MOST_CALLS && walk->moment) {
        const Executed *executed = past_executed(past, --walk->moment);
        if (!executed)
            break;
        const CallDepth depth = executed->depth;
        if (executed->thread != walk->thread) {
            walk->moment = history_last_ran(past->debugger, walk->thread, walk->moment + 1);
        } else if (depth.stack != walk->depth.stack ||
                   (depth.calls < walk->depth.calls && !walk->enters_callers)) {
            break;
        } else if (depth.calls > walk->depth.calls) {
            if (!pass_call(past, walk, depth.calls - walk->depth.calls - 1))
                break;
            walk->moment++; /* the call itself is read next */
        } else {
            walk->depth = depth;
            return executed;
        }
    }
    return NULL;
}

bool find_deciding_branch(Past *past, uint64_t moment, BranchTarget target, uint64_t *branch)
{
    CallWalk walk;
    if (!call_walk_begin(past, moment, &walk))
        return false;
    const GuestAddr pc = past_thread(past)->regs.pc;
    const InstructionSet isa = current_isa(past);
    GuestAddr next = pc;
    for (const Executed *executed; (executed = call_walk_back(past, &walk)); next = executed->pc) {
        *branch = walk.moment;
        if (executed->tests && decides(past, isa, executed->pc, next, pc, target))
            return true;
    }
    return false;
}

bool find_preceding_branch(Past *past, uint64_t moment, uint64_t *branch)
{
    if (!past_go(past, moment))
        return false;
    const uint32_t thread = past_thread(past)->id;
    const size_t calls = call_depth_of(past->debugger, past_thread(past)).calls;
    for (*branch = moment; *branch > moment - min_u64(moment, LONGEST_STRAIGHT_RUN);) {
        const Executed *executed = past_executed(past, --*branch);
        if (!executed || executed->thread != thread || executed->depth.calls != calls)
            break;
        if (executed->tests && is_jump_at(past, *branch))
            return true;
    }
    return false;
}

/* Reads the other side of the branch at `moment`, which went to `next`, or returned. */
static void follow_other_side(Past *past, PathSearch *search, uint64_t moment, GuestAddr next)
{
    Instruction instruction;
    if (!past_go(past, moment))
        return;
    const Registers *regs = &past_thread(past)->regs;
    if (!instruction_fetch(past->machine->memory, search->isa, regs->pc, &instruction))
        return;
    const Effect effect = instruction_effect(&instruction);
    const GuestAddr after = regs->pc + instruction.size;
    PathStart other = {.pc = next == after ? effect.target & ~(GuestAddr)1 : after};
    for (unsigned i = 0; i <= REG_SP; i++)
        other.holders |= (uint64_t)((i < REG_SP ? regs->r[i] : regs->sp) == search->object) << i;
    if (effect.control == CONTROL_JUMP || effect.control == CONTROL_RETURN)
        follow_paths(search, other);
}

/* A path that was not taken is read until it joins the one that was, which ends at `last`. */
static bool find_skipping_branch(Past *past, PathSearch *search, uint64_t since, uint64_t last,
                                 SkippedStore *skipped)
{
    CallWalk walk;
    if (!call_walk_begin(past, last, &walk))
        return false;
    const GuestAddr end = past_thread(past)->regs.pc;
    hmputs(search->seen, (typeof(*search->seen)){end});
    if (search->ends_at_return && is_conditional_at(past, last)) {
        follow_other_side(past, search, last, 0);
        *skipped = (SkippedStore){last, search->store};
    }
    GuestAddr next = end;
    for (const Executed *executed; !search->store && walk.instructions < MOST_BEFORE_USE &&
                                   (executed = call_walk_back(past, &walk)) &&
                                   walk.moment > since;) {
        const GuestAddr pc = executed->pc;
        hmputs(search->seen, (typeof(*search->seen)){pc});
        if (executed->tests) {
            follow_other_side(past, search, walk.moment, next);
            /* A store that comes only after the use would not have helped. */
            if (search->store && !search->ends_at_return &&
                !search_paths(past, search->isa, (PathStart){.pc = search->store}, end, pc, true)
                     .has_passed)
                search->store = 0;
            *skipped = (SkippedStore){walk.moment, search->store};
        }
        next = pc;
    }
    arrfree(search->pending);
    hmfree(search->seen);
    return search->store;
}

/* Makes the search look for stores to the member that the instruction at `moment` accesses. */
static bool seek_member(Past *past, uint64_t moment, Operation operation, PathSearch *search)
{
    Instruction instruction;
    if (!past_go(past, moment) || !instruction_fetch(past->machine->memory, current_isa(past),
                                                     past_thread(past)->regs.pc, &instruction))
        return false;
    const Effect access = instruction_effect(&instruction);
    if (access.operation != operation || access.rm != REG_NONE || access.rn > REG_SP)
        return false;
    const Registers *regs = &past_thread(past)->regs;
    *search = (PathSearch){past->machine, instruction.isa, .load = access,
                           .object = access.rn == REG_SP ? regs->sp : regs->r[access.rn]};
    return true;
}

bool find_skipped_replacement(Past *past, uint64_t store, uint64_t last, SkippedStore *skipped)
{
    PathSearch search;
    if (!seek_member(past, store, OP_STORE, &search))
        return false;
    search.ends_at_return = true;
    return find_skipping_branch(past, &search, store, last, skipped);
}

bool find_skipped_store(Past *past, uint64_t since, uint64_t load, uint64_t use,
                        SkippedStore *skipped)
{
    PathSearch search;
    if (!seek_member(past, load, OP_LOAD, &search))
        return false;
    const uint32_t id = past_thread(past)->id;
    const size_t calls = call_depth_of(past->debugger, past_thread(past)).calls;
    /* Optimised code may load first, and then choose whether to replace what it has. */
    uint64_t last = load;
    for (uint64_t moment = load + 1; moment < min_u64(use, load + MOST_BEFORE_USE); moment++) {
        const Executed *executed = past_executed(past, moment);
        if (!executed || executed->thread != id || executed->depth.calls < calls)
            break;
        last = executed->depth.calls == calls ? moment : last;
    }
    return find_skipping_branch(past, &search, since, last, skipped);
}

bool find_skipped_store_with(Past *past, uint64_t since, uint64_t load, StoreTest *test,
                             void *context, SkippedStore *skipped)
{
    if (!past_go(past, load))
        return false;
    PathSearch search = {past->machine, current_isa(past), .test = test, .context = context};
    return find_skipping_branch(past, &search, since, load, skipped);
}

bool find_skipped_write(Past *past, uint64_t since, Location read, SkippedStore *skipped)
{
    if (read.in_memory || read.place >= offsetof(Registers, sp) || !past_go(past, read.moment))
        return false;
    PathSearch search = {past->machine, current_isa(past),
                         .assigned = (uint64_t)1 << read.place / sizeof(uint64_t)};
    return find_skipping_branch(past, &search, since, read.moment, skipped);
}

static bool reaches(Past *past, GuestAddr from, GuestAddr to, GuestAddr avoided)
{
    return from == to ||
           search_paths(past, current_isa(past), (PathStart){.pc = from}, to, avoided, true)
               .has_passed;
}

/* A counter that can go round without meeting the branch belongs to another loop. */
static bool repeats_without(Past *past, GuestAddr update, GuestAddr branch)
{
    Instruction instruction;
    return instruction_fetch(past->machine->memory, current_isa(past), update, &instruction) &&
           update + instruction.size != branch &&
           reaches(past, update + instruction.size, update, branch);
}

bool branch_ends_loop(Past *past, uint64_t moment, const CountedLoop *loop)
{
    if (!past_go(past, moment))
        return false;
    const GuestAddr branch = past_thread(past)->regs.pc;
    return search_paths(past, current_isa(past), (PathStart){branch, .conditional_left = 1}, 0,
                        loop->update, true)
               .exits &&
           (loop->start || !repeats_without(past, loop->update, branch)) &&
           reaches(past, loop->body, branch, loop->start) &&
           reaches(past, loop->body, loop->update, loop->start) &&
           reaches(past, loop->update, loop->body, loop->start);
}

bool has_left_loop(Past *past, uint64_t moment, const CountedLoop *loop)
{
    return past_go(past, moment) &&
           !reaches(past, past_thread(past)->regs.pc, loop->update, loop->start);
}

bool can_repeat(Past *past, GuestAddr pc, unsigned number, bool is_callee_saved)
{
    Instruction instruction;
    if (!instruction_fetch(past->machine->memory, current_isa(past), pc, &instruction))
        return false;
    PathSearch search = {past->machine, instruction.isa, pc, .kept = (uint64_t)1 << number,
                         .calls_clobber = !is_callee_saved};
    follow_paths(&search, (PathStart){.pc = pc + instruction.size});
    arrfree(search.pending);
    hmfree(search.seen);
    return search.has_passed;
}

bool function_cannot_return(Past *past, uint64_t moment)
{
    Symbol function;
    return past_go(past, moment) &&
           symbols_at(past->machine->symbols, past_thread(past)->regs.pc, &function) &&
           !search_paths(past, current_isa(past), (PathStart){.pc = function.address}, 0, 0, false)
                .exits;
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

bool is_jump_at(Past *past, uint64_t moment)
{
    Instruction instruction;
    return past_go(past, moment) &&
           instruction_fetch(past->machine->memory, current_isa(past), past_thread(past)->regs.pc,
                             &instruction) &&
           instruction_effect(&instruction).control == CONTROL_JUMP;
}

bool is_test_at(Past *past, uint64_t moment)
{
    if (!past_go(past, moment))
        return false;
    const DataFlow *flow = past_flow(past);
    return tests_flags(flow) || (flow->condition && !comparison_at(past, moment));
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
