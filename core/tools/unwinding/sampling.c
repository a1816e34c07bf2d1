/* Chooses the moments at which a check compares the unwinder with the real calls. */
#include "core/tools/unwinding/internal.h"

#include "core/arch/disassemble.h"
#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/memory/fetch.h"
#include "core/program/unwind/tables.h"

/*
 * A frame's shape at an instruction depends only on the path there, so its first executions tell
 * all, and then it runs at full speed. When one instruction's turn is over, so is that of any with
 * half as many, which lets a block be translated again once rather than once for each instruction.
 * A change to the frame that runs for the first time is a new path, and gives the function's calls
 * another turn.
 */
enum {
    VISITS = 32,
    MOST_TURNS = 16,
};

typedef struct Site {
    GuestAddr key;
    Module *module;
    GuestAddr bias;
    unsigned visits;
    bool is_call;
} Site;

/* The calls of one unwind entry whose turn is over. */
typedef struct PausedCalls {
    const void *key;
    GuestAddr *calls;
    unsigned turns;
} PausedCalls;

typedef struct Sampler {
    Machine *machine;
    Site *sites;
    PausedCalls *paused;
    GuestAddr *woken;       /* calls whose translations have yet to be dropped */
    GuestAddr after_change; /* follows the latest instruction seen that changes the frame */
    CfiCheck *cfi;          /* each tool has one of these two */
    FramePointerCheck *frame_pointer;
} Sampler;

bool effect_changes_frame(const Effect *effect, InstructionSet isa)
{
    unsigned link = isa == ISA_A64 ? A64_LR : ARM_LR;
    return effect->sp_change || effect->saves_link || effect->rd == REG_SP || effect->rd == link ||
           (effect->operation == OP_ADD && effect->rn == REG_SP &&
            effect->rd == frame_pointer_of(isa));
}

/* NULL where no table describes the site. */
static PausedCalls *paused_calls_around(Sampler *sampler, const Site *site)
{
    const void *entry = NULL;
    for (TableKind kind = 0; kind < TABLE_KIND_COUNT && !entry; kind++)
        entry = spans_find(unwind_entries(module_unwind_tables(site->module), kind),
                           site->key - site->bias);
    if (entry && hmgeti(sampler->paused, entry) < 0)
        hmputs(sampler->paused, ((PausedCalls){.key = entry}));
    return entry ? hmgetp(sampler->paused, entry) : NULL;
}

/* While translating, so that a call in the same block is seen; old code goes at the next visit. */
static void wake_calls(Sampler *sampler, const Site *change)
{
    PausedCalls *paused = hmlenu(sampler->paused) ? paused_calls_around(sampler, change) : NULL;
    if (!paused || !paused->calls || paused->turns++ >= MOST_TURNS)
        return;
    for (size_t i = 0; i < arrlenu(paused->calls); i++) {
        hmgetp(sampler->sites, paused->calls[i])->visits = 0;
        arrput(sampler->woken, paused->calls[i]);
    }
    arrfree(paused->calls);
}

/* Calls, returns and either side of a change to the frame. In between, nothing is different. */
static bool is_worth_a_visit(Sampler *sampler, const Instruction *instruction)
{
    GuestAddr pc = instruction->address;
    InstructionSet isa = instruction->isa;
    Effect effect = instruction_effect(instruction);
    bool follows_change = pc == sampler->after_change;
    bool moves_frame = effect.control == CONTROL_NEXT && (effect.sp_change || effect.rd == REG_SP ||
                                                          effect.rd == frame_pointer_of(isa));
    if (effect_changes_frame(&effect, isa))
        sampler->after_change = pc + instruction->size;
    else if (!follows_change && !moves_frame && effect.control != CONTROL_CALL &&
             effect.control != CONTROL_RETURN)
        return false;

    Site site = {.key = pc};
    site.module = symbols_module_at(sampler->machine->symbols, pc, &site.bias);
    if (!site.module)
        return false;
    const Site *known = hmgetp_null(sampler->sites, pc);
    if (known && known->module == site.module && known->bias == site.bias)
        return known->visits < VISITS / 2;

    uint32_t callee;
    site.is_call = effect.control == CONTROL_CALL &&
                   !(mem_peek(sampler->machine->memory, effect.target & ~(GuestAddr)1, &callee,
                              sizeof callee) &&
                     starts_inline_helper(callee));
    hmputs(sampler->sites, site);
    if (moves_frame && sampler->cfi)
        wake_calls(sampler, &site);
    return true;
}

static void take_turns(Sampler *sampler, Site *site)
{
    if (++site->visits == VISITS)
        machine_retranslate(sampler->machine, site->key);
    PausedCalls *paused =
        site->is_call && site->visits == VISITS / 2 ? paused_calls_around(sampler, site) : NULL;
    if (paused)
        arrput(paused->calls, site->key);
    while (arrlenu(sampler->woken))
        machine_retranslate(sampler->machine, arrpop(sampler->woken));
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    if (is_worth_a_visit(tool->data, instruction))
        tool_probe_instruction(tool, probes);
}

static void visit(Tool *tool, GuestThread *thread)
{
    Sampler *sampler = tool->data;
    Machine *machine = tool->machine;
    Site *site = hmgetp_null(sampler->sites, thread->regs.pc);
    if (!site || site->visits >= VISITS)
        return;
    take_turns(sampler, site);
    CheckPosition position = {machine, thread, site->module, site->bias, site->is_call, {0}};
    if (!stack_open_call(machine_thread_stack(machine, thread), thread->regs.sp, 0, &position.call))
        return;
    if (sampler->cfi)
        cfi_check_visit(sampler->cfi, &position);
    if (sampler->frame_pointer)
        frame_pointer_check_visit(sampler->frame_pointer, &position);
}

static void start_cfi(Tool *tool)
{
    *(Sampler *)tool->data = (Sampler){tool->machine, .cfi = cfi_check_create()};
}

static void start_frame_pointer(Tool *tool)
{
    *(Sampler *)tool->data =
        (Sampler){tool->machine, .frame_pointer = frame_pointer_check_create()};
}

static void stop(Tool *tool)
{
    Sampler *sampler = tool->data;
    cfi_check_destroy(sampler->cfi);
    frame_pointer_check_destroy(sampler->frame_pointer);
    for (size_t i = 0; i < hmlenu(sampler->paused); i++)
        arrfree(sampler->paused[i].calls);
    hmfree(sampler->paused);
    arrfree(sampler->woken);
    hmfree(sampler->sites);
}

const ToolType cfi_tool = {
    "cfi",
    .data_size = sizeof(Sampler),
    .events = {start_cfi, stop, .translating = translating, .before_instruction = visit},
};

const ToolType frame_pointer_tool = {
    "frame-pointer",
    .data_size = sizeof(Sampler),
    .events = {start_frame_pointer, stop, .translating = translating, .before_instruction = visit},
};

static bool fetch(const CheckPosition *position, GuestAddr address, Instruction *instruction)
{
    InstructionSet isa = registers_isa(&position->thread->regs, position->machine->target.arch);
    return instruction_fetch(position->machine->memory, isa, address, instruction);
}

bool position_next_effect(const CheckPosition *position, GuestAddr *address, GuestAddr end,
                          Effect *effect)
{
    Instruction instruction;
    if (*address >= end || !fetch(position, *address, &instruction))
        return false;
    *address += instruction.size;
    *effect = instruction_effect(&instruction);
    return true;
}

bool position_finds_return_address(const CheckPosition *position, GuestAddr address)
{
    uint64_t word = 0;
    return mem_peek(position->machine->memory, address, &word,
                    arch_word_size(position->machine->target.arch)) &&
           without_signature(word) == position->call.return_address;
}

Finding *position_finding(const CheckPosition *position, FindingKind kind)
{
    Finding *finding = diagnose_here(position->machine, position->thread, kind, "%s", "");
    Instruction instruction;
    if (!finding->instruction && fetch(position, position->thread->regs.pc, &instruction))
        finding->instruction = alloc_string(disassemble(&instruction).text);
    return finding;
}
