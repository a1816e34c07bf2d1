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
typedef struct RestingCalls {
    const void *key;
    GuestAddr *calls;
    unsigned turns;
} RestingCalls;

struct Checks {
    Machine *machine;
    Observer observer;
    Site *sites;
    RestingCalls *resting;
    GuestAddr *woken;       /* calls whose translations have yet to be dropped */
    GuestAddr after_change; /* follows the latest instruction seen that changes the frame */
    CfiCheck *cfi;
    FramePointerCheck *frame_pointer;
};

bool effect_changes_frame(const Effect *effect, InstructionSet isa)
{
    unsigned link = isa == ISA_A64 ? A64_LR : ARM_LR;
    return effect->sp_change || effect->saves_link || effect->rd == REG_SP || effect->rd == link ||
           (effect->operation == OP_ADD && effect->rn == REG_SP &&
            effect->rd == frame_pointer_of(isa));
}

/* NULL where no table describes the site. */
static RestingCalls *resting_calls_around(Checks *checks, const Site *site)
{
    const void *entry = NULL;
    for (TableKind kind = 0; kind < TABLE_KIND_COUNT && !entry; kind++)
        entry = spans_find(unwind_entries(module_unwind_tables(site->module), kind),
                           site->key - site->bias);
    if (entry && hmgeti(checks->resting, entry) < 0)
        hmputs(checks->resting, ((RestingCalls){.key = entry}));
    return entry ? hmgetp(checks->resting, entry) : NULL;
}

/* While translating, so that a call in the same block is seen; old code goes at the next visit. */
static void wake_calls(Checks *checks, const Site *change)
{
    RestingCalls *resting = hmlenu(checks->resting) ? resting_calls_around(checks, change) : NULL;
    if (!resting || !resting->calls || resting->turns++ >= MOST_TURNS)
        return;
    for (size_t i = 0; i < arrlenu(resting->calls); i++) {
        hmgetp(checks->sites, resting->calls[i])->visits = 0;
        arrput(checks->woken, resting->calls[i]);
    }
    arrfree(resting->calls);
}

/* Calls, returns and either side of a change to the frame. In between, nothing is different. */
static bool wants(void *context, GuestAddr pc, InstructionSet isa, uint32_t encoding)
{
    Checks *checks = context;
    Instruction instruction = {isa, pc, encoding, isa == ISA_THUMB && !(encoding >> 16) ? 2 : 4};
    Effect effect = instruction_effect(&instruction);
    bool follows_change = pc == checks->after_change;
    bool moves_frame = effect.control == CONTROL_NEXT && (effect.sp_change || effect.rd == REG_SP ||
                                                          effect.rd == frame_pointer_of(isa));
    if (effect_changes_frame(&effect, isa))
        checks->after_change = pc + instruction.size;
    else if (!follows_change && !moves_frame && effect.control != CONTROL_CALL &&
             effect.control != CONTROL_RETURN)
        return false;

    Site site = {.key = pc};
    site.module = symbols_module_at(checks->machine->symbols, pc, &site.bias);
    if (!site.module)
        return false;
    const Site *known = hmgetp_null(checks->sites, pc);
    if (known && known->module == site.module && known->bias == site.bias)
        return known->visits < VISITS / 2;

    uint32_t callee;
    site.is_call = effect.control == CONTROL_CALL &&
                   !(mem_peek(checks->machine->memory, effect.target & ~(GuestAddr)1, &callee,
                              sizeof callee) &&
                     starts_inline_helper(callee));
    hmputs(checks->sites, site);
    if (moves_frame && checks->cfi)
        wake_calls(checks, &site);
    return true;
}

static void take_turns(Checks *checks, Site *site)
{
    if (++site->visits == VISITS)
        machine_reconsider(checks->machine, site->key);
    RestingCalls *resting =
        site->is_call && site->visits == VISITS / 2 ? resting_calls_around(checks, site) : NULL;
    if (resting)
        arrput(resting->calls, site->key);
    while (arrlenu(checks->woken))
        machine_reconsider(checks->machine, arrpop(checks->woken));
}

static bool visit(void *context, Machine *machine, GuestThread *thread)
{
    Checks *checks = context;
    Site *site = hmgetp_null(checks->sites, thread->regs.pc);
    if (!site || site->visits >= VISITS)
        return false;
    take_turns(checks, site);
    Moment moment = {machine, thread, site->module, site->bias, site->is_call, {0}};
    if (!stack_open_call(machine_thread_stack(machine, thread), thread->regs.sp, 0, &moment.call))
        return false;
    if (checks->cfi)
        cfi_check_visit(checks->cfi, &moment);
    if (checks->frame_pointer)
        frame_pointer_check_visit(checks->frame_pointer, &moment);
    return false;
}

Checks *checks_start(Machine *machine)
{
    unsigned wanted = machine->options.checks;
    if (!wanted)
        return NULL;
    Checks *checks = NEW(Checks);
    checks->machine = machine;
    checks->observer = (Observer){checks, wants, visit};
    checks->cfi = wanted & CHECK_CFI ? cfi_check_create() : NULL;
    checks->frame_pointer = wanted & CHECK_FRAME_POINTER ? frame_pointer_check_create() : NULL;
    machine_observe(machine, &checks->observer);
    return checks;
}

void checks_destroy(Checks *checks)
{
    if (!checks)
        return;
    cfi_check_destroy(checks->cfi);
    frame_pointer_check_destroy(checks->frame_pointer);
    for (size_t i = 0; i < hmlenu(checks->resting); i++)
        arrfree(checks->resting[i].calls);
    hmfree(checks->resting);
    arrfree(checks->woken);
    hmfree(checks->sites);
    free(checks);
}

static bool fetch(const Moment *moment, GuestAddr address, Instruction *instruction)
{
    InstructionSet isa = registers_isa(&moment->thread->regs, moment->machine->target.arch);
    return instruction_fetch(moment->machine->memory, isa, address, instruction);
}

bool moment_next_effect(const Moment *moment, GuestAddr *address, GuestAddr end, Effect *effect)
{
    Instruction instruction;
    if (*address >= end || !fetch(moment, *address, &instruction))
        return false;
    *address += instruction.size;
    *effect = instruction_effect(&instruction);
    return true;
}

bool moment_finds_return_address(const Moment *moment, GuestAddr address)
{
    uint64_t word = 0;
    return mem_peek(moment->machine->memory, address, &word,
                    arch_word_size(moment->machine->target.arch)) &&
           word == moment->call.return_address;
}

Finding *moment_finding(const Moment *moment, FindingKind kind)
{
    Finding *finding = diagnose_here(moment->machine, moment->thread, kind, "%s", "");
    Instruction instruction;
    if (!finding->instruction && fetch(moment, moment->thread->regs.pc, &instruction))
        finding->instruction = alloc_string(disassemble(&instruction).text);
    return finding;
}
