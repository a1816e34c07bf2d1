/* Notes which code has run, where its indirect branches led, and how deep each stack went. */
#include "core/tools/stack_bound/stack_bound.h"

#include "core/base/containers.h"
#include "core/explain/report/report.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"
#include "core/program/code/runtime.h"
#include "core/tools/entry/entry.h"
#include "core/tools/stack_bound/internal.h"

enum {
    CACHE_SIZE = 1 << 12,
    MOST_HISTORIES = 64,
    LONGEST_CALL = 4, /* in bytes */
};

typedef struct Observer {
    struct {
        SeenCall key;
    } * transfers; /* these two are stb_ds sets */
    struct {
        GuestAddr key;
    } * executed;
    SeenCall cache[CACHE_SIZE]; /* of some transfers, as the set is too slow for every call */
    StackHistory *histories;
    OpenCall root_call; /* the outermost call of the named function on the main stack */
} Observer;

static void note_transfer(Observer *self, SeenCall transfer)
{
    SeenCall *cached = &self->cache[(transfer.site * 5 ^ transfer.target) / 2 % CACHE_SIZE];
    if (cached->site == transfer.site && cached->target == transfer.target)
        return;
    *cached = transfer;
    hmputs(self->transfers, (typeof(*self->transfers)){transfer});
}

static void calling(Tool *tool, GuestThread *thread, GuestAddr pc, GuestAddr target)
{
    (void)thread;
    note_transfer(tool->data, (SeenCall){pc, target});
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    Observer *self = tool->data;
    const Effect effect = instruction_effect(instruction);
    hmputs(self->executed, (typeof(*self->executed)){instruction->address});
    if (effect.control == CONTROL_JUMP && !effect.target)
        tool_probe_instruction(tool, probes);
}

static uint64_t value_of(const Registers *regs, unsigned number)
{
    return number == REG_SP ? regs->sp : number == REG_NONE ? 0 : regs->r[number];
}

/* 0 for the forms that only a `switch` uses. */
static GuestAddr jump_target(Machine *machine, const Registers *regs, const Instruction *jump)
{
    const Effect effect = instruction_effect(jump);
    const uint32_t operand =
        value_of(regs, effect.rn) + value_of(regs, effect.rm) + (uint64_t)effect.immediate;
    if (effect.operation == OP_ADD || effect.operation == OP_LOAD)
        return effect.operation == OP_ADD ? operand : machine_word_at(machine, operand);
    return without_signature(value_of(regs, branch_register(jump)));
}

static void before_instruction(Tool *tool, GuestThread *thread)
{
    Machine *machine = tool->machine;
    const Registers *regs = &thread->regs;
    Instruction jump;
    OpenCall call;
    if (!instruction_fetch(machine->memory, registers_isa(regs, machine->target.arch), regs->pc,
                           &jump))
        return;
    const GuestAddr target = jump_target(machine, regs, &jump);
    /* A jump that serves as a return leads nowhere new. */
    const bool returns =
        stack_open_call(machine_thread_stack(machine, thread), regs->sp, 0, &call) &&
        call.return_address == target;
    note_transfer(tool->data, (SeenCall){regs->pc, returns ? regs->pc : target & ~(GuestAddr)1});
}

/* NULL for a signal's or a coroutine's stack, as nothing says what may run there. */
static StackHistory *history_of(Observer *self, const Stack *stack)
{
    const StackSpec *spec = stack_spec(stack);
    if (spec->kind != STACK_MAIN && spec->kind != STACK_THREAD)
        return NULL;
    for (StackHistory *history = self->histories;
         history < self->histories + arrlenu(self->histories); history++) {
        if (history->spec.kind == spec->kind &&
            (spec->kind == STACK_MAIN || history->spec.size == spec->size))
            return history;
    }
    if (arrlenu(self->histories) == MOST_HISTORIES)
        return NULL;
    arrput(self->histories, (StackHistory){.spec = *spec});
    return &arrlast(self->histories);
}

static void add_root(StackHistory *history, Root root)
{
    for (Root *known = history->roots; known < history->roots + arrlenu(history->roots); known++) {
        if (known->function == root.function) {
            known->base = max_u64(known->base, root.base);
            return;
        }
    }
    arrput(history->roots, root);
}

static bool wants_function(Tool *tool, GuestAddr pc)
{
    const Tool *entry = machine_tool(tool->machine, &entry_tool);
    const char *name = tool->machine->options.function
                           ?: entry ? ((const EntryOptions *)entry->argument)->function
                                    : "main";
    Symbol symbol;
    return symbols_at(tool->machine->symbols, pc, &symbol) && symbol.address == pc &&
           name_is_function(symbol.name, name);
}

static void function_entered(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    Observer *self = tool->data;
    const Stack *stack = machine_thread_stack(tool->machine, thread);
    StackHistory *history = history_of(self, stack);
    if (!history)
        return;
    const uint64_t base = stack_spec(stack)->top - call->sp;
    add_root(history, (Root){call->function, tool->machine->options.function ? 0 : base});
    if (history->spec.kind == STACK_MAIN && call->sp >= self->root_call.sp)
        self->root_call = (OpenCall){call->return_address & ~(GuestAddr)1, call->sp};
}

static void entering_handler(Tool *tool, GuestThread *thread, GuestAddr handler_sp,
                             GuestAddr restorer)
{
    (void)restorer;
    const Stack *stack = machine_thread_stack(tool->machine, thread);
    StackHistory *history = history_of(tool->data, stack);
    if (history && thread->regs.sp - handler_sp <= (uint64_t)2 * LARGEST_SIGNAL_FRAME)
        history->ran_handler = true;
}

static bool passes_through(const CallChain *chain, OpenCall call)
{
    for (size_t i = 1; i < chain->count; i++) {
        if (chain->frames[i].sp == call.sp &&
            call.return_address - chain->frames[i].pc <= LONGEST_CALL)
            return true;
    }
    return false;
}

static bool is_in_runtime(Symbols *symbols, GuestAddr pc)
{
    GuestAddr bias;
    Symbol symbol;
    const Module *module = symbols_module_at(symbols, pc, &bias);
    return (module && module_is_runtime(module)) ||
           (symbols_at(symbols, pc, &symbol) && function_is_runtime(symbol.name));
}

/* Where no function is named: the outermost that is the program's own. False if there is none. */
static bool add_outermost_root(StackHistory *history, Symbols *symbols, const CallChain *chain)
{
    uint64_t base = 0;
    for (size_t i = chain->count; i-- > 0; base += chain->frames[i].bytes) {
        if (!is_in_runtime(symbols, chain->frames[i].pc)) {
            add_root(history, (Root){chain->frames[i].pc, base});
            return true;
        }
    }
    return false;
}

static void finished(Tool *tool)
{
    Observer *self = tool->data;
    const Machine *machine = tool->machine;
    for (size_t i = 0; i < stacks_count(machine->stacks); i++) {
        const Stack *stack = stacks_at(machine->stacks, i);
        StackHistory *history = stack_is_measured(stack) ? history_of(self, stack) : NULL;
        if (!history)
            continue;
        const bool is_whole = !machine->options.function;
        CallChain chain = is_whole ? stack_deepest(stack) : (CallChain){0};
        if (!is_whole || (history->spec.kind == STACK_MAIN && self->root_call.sp
                              ? passes_through(&chain, self->root_call)
                              : add_outermost_root(history, machine->symbols, &chain)))
            history->found_below_root = max_u64(history->found_below_root, stack_peak(stack));
        history->found =
            max_u64(history->found, is_whole ? stack_high_water(stack) : stack_peak(stack));
        free(chain.frames);
    }
}

static void add_to_report(Tool *tool, Report *report)
{
    Observer *self = tool->data;
    Machine *machine = tool->machine;
    RunFacts facts = {.memory = machine->memory};
    for (size_t i = 0; i < hmlenu(self->executed); i++)
        arrput(facts.executed, self->executed[i].key);
    for (size_t i = 0; i < hmlenu(self->transfers); i++) {
        /* A jump whose condition failed did not go where its register pointed. */
        if (hmgeti(self->executed, self->transfers[i].key.target) >= 0)
            arrput(facts.transfers, self->transfers[i].key);
    }
    CallGraph *graph = call_graph_create(machine->symbols, &facts);
    for (size_t i = 0; i < arrlenu(self->histories); i++)
        arrput(report->bounds, stack_bound_of(&self->histories[i], graph, machine->symbols));
    call_graph_destroy(graph);
    arrfree(facts.executed);
    arrfree(facts.transfers);
}

static void stop(Tool *tool)
{
    Observer *self = tool->data;
    for (size_t i = 0; i < arrlenu(self->histories); i++)
        arrfree(self->histories[i].roots);
    arrfree(self->histories);
    hmfree(self->transfers);
    hmfree(self->executed);
}

const ToolType stack_bound_tool = {
    "stack-bound",
    .data_size = sizeof(Observer),
    .events = {.stop = stop,
               .translating = translating,
               .before_instruction = before_instruction,
               .wants_function = wants_function,
               .function_entered = function_entered,
               .calling = calling,
               .entering_handler = entering_handler,
               .finished = finished,
               .add_to_report = add_to_report},
};
