/* Finds callers by the unwind tables where it can, and otherwise by searching the stack. */
#include "core/explain/postmortem/stack_scan.h"

#include "core/base/containers.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"
#include "core/program/code/unwind.h"

/* A word that points just past a call. It may be left over from a call that has returned. */
typedef struct Candidate {
    GuestAddr call, return_address;
    GuestAddr target; /* 0 if the call goes through a register */
    GuestAddr caller_sp;
} Candidate;

/* Whether a call ends at `address`, which has the Thumb bit. */
static bool follows_call(Machine *machine, GuestAddr address, Candidate *candidate)
{
    InstructionSet isa = address & 1 ? ISA_THUMB : ISA_ARM;
    for (unsigned size = 4; size >= (isa == ISA_THUMB ? 2 : 4) && address % 4 != 2; size -= 2) {
        GuestAddr call = align_down(address, 2) - size;
        Instruction instruction;
        if (mem_accessible(machine->memory, call, size, ACCESS_FETCH) != size ||
            !instruction_fetch(machine->memory, isa, call, &instruction) ||
            instruction.size != size)
            continue;
        Effect effect = instruction_effect(&instruction);
        candidate->call = call;
        candidate->target = align_down(effect.target, 2);
        if (effect.control == CONTROL_CALL)
            return true;
    }
    return false;
}

static void consider(Machine *machine, uint32_t word, GuestAddr caller_sp, Candidate **candidates)
{
    Candidate candidate = {.return_address = word, .caller_sp = caller_sp};
    if (follows_call(machine, word, &candidate))
        arrput(*candidates, candidate);
}

/* The first direct call to the function that holds `pc`; or `count`. */
static size_t find_direct(Machine *machine, const Candidate *candidates, size_t from, GuestAddr pc)
{
    size_t count = arrlenu(candidates);
    Symbol function;
    if (!symbols_at(machine->symbols, pc, &function))
        return count;
    while (from < count && candidates[from].target != function.address)
        from++;
    return from;
}

/* Without a direct call, it was reached through a register, or else by a tail call. */
static size_t find_caller(Machine *machine, const Candidate *candidates, size_t from, GuestAddr pc)
{
    size_t count = arrlenu(candidates);
    size_t found = find_direct(machine, candidates, from, pc);
    for (size_t i = from; found == count && i < count; i++) {
        if (!candidates[i].target ||
            find_direct(machine, candidates, i + 1, candidates[i].call) < count)
            found = i;
    }
    return found < count ? found : from;
}

/* Without symbols, that is so if the code runs from `other` to the PC and never leaves. */
static bool in_same_function(Machine *machine, const Registers *regs, GuestAddr other)
{
    Symbol function;
    if (symbols_at(machine->symbols, regs->pc, &function))
        return other - function.address < function.size;
    Instruction instruction;
    while (other != regs->pc && regs->pc - other < GUEST_PAGE_SIZE &&
           instruction_fetch(machine->memory, registers_isa(regs, ARCH_ARM), other, &instruction)) {
        Effect effect = instruction_effect(&instruction);
        if (effect_ends_block(&effect))
            break;
        other += instruction.size;
    }
    return other == regs->pc;
}

static Candidate *find_candidates(Machine *machine, const Registers *regs, uint64_t size)
{
    Candidate *candidates = NULL;
    uint32_t link = (uint32_t)regs->r[ARM_LR];
    for (GuestAddr at = regs->sp; at + 4 <= regs->sp + size; at += 4) {
        uint32_t word = 0;
        if (mem_peek(machine->memory, at, &word, sizeof word))
            consider(machine, word, at + 4, &candidates);
    }
    /* LR adds nothing once it is saved, or once the function has made a call of its own. */
    Candidate *in_link = NULL;
    consider(machine, link, regs->sp, &in_link);
    size_t saved = find_direct(machine, candidates, 0, regs->pc);
    if (in_link && !(saved < arrlenu(candidates) && candidates[saved].call == in_link->call) &&
        (!in_same_function(machine, regs, in_link->call) ||
         in_same_function(machine, regs, in_link->target)))
        arrins(candidates, 0, *in_link);
    arrfree(in_link);
    return candidates;
}

/* The tables are believed only where they lead to a call. */
static bool unwind(Machine *machine, UnwindFrame *frame, Candidate *caller)
{
    UnwindFrame next = *frame;
    if (!unwind_step(machine->symbols, machine->memory, ARCH_ARM, &next) ||
        next.regs.sp < frame->regs.sp + !frame->interrupted)
        return false;
    GuestAddr thumb = registers_isa(&next.regs, ARCH_ARM) == ISA_THUMB;
    caller->caller_sp = next.regs.sp;
    if (!follows_call(machine, next.regs.pc | thumb, caller))
        return false;
    *frame = next;
    return true;
}

CallChain stack_scan(Machine *machine, const Registers *regs, uint64_t size)
{
    Candidate *candidates = find_candidates(machine, regs, size);
    size_t count = arrlenu(candidates);
    size_t capacity = count + 2;
    CallChain chain = {alloc_zeroed(capacity, sizeof(CallFrame)), 1, true};
    chain.frames[0] = (CallFrame){.pc = regs->pc, .sp = regs->sp};
    UnwindFrame frame = {*regs, true};
    bool has_tables = false;
    for (size_t next = 0; chain.count < capacity;) {
        CallFrame *callee = &chain.frames[chain.count - 1];
        Candidate caller = {0};
        if (unwind(machine, &frame, &caller)) {
            has_tables = true;
        } else {
            /* Where good tables end, so may the stack, and a guess would only add stale calls. */
            next = (has_tables ? find_direct : find_caller)(machine, candidates, next, callee->pc);
            if (next >= count)
                break;
            caller = candidates[next];
            frame.regs.sp = caller.caller_sp;
            frame.interrupted = false;
            registers_jump(&frame.regs, ARCH_ARM, caller.return_address);
        }
        while (next < count && candidates[next].caller_sp <= caller.caller_sp)
            next++;
        callee->bytes = caller.caller_sp - callee->sp;
        chain.frames[chain.count++] = (CallFrame){.pc = caller.call, .sp = caller.caller_sp};
    }
    arrfree(candidates);
    return chain;
}
