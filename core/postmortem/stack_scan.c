#include "core/postmortem/stack_scan.h"

#include "core/base/containers.h"
#include "core/cpu/instruction.h"

/* A word that points just past a call. It may be left over from a call that has returned. */
typedef struct Candidate {
    GuestAddr call;
    GuestAddr target; /* 0 if the call goes through a register */
    GuestAddr caller_sp;
} Candidate;

static int32_t sign_extend(uint32_t value, unsigned bits)
{
    return (int32_t)(value << (32 - bits)) >> (32 - bits);
}

static bool decode_arm_call(uint32_t encoding, Candidate *candidate)
{
    bool blx_immediate = (encoding & 0xfe000000) == 0xfa000000;
    if (blx_immediate || (encoding & 0x0f000000) == 0x0b000000) {
        uint32_t halfword = blx_immediate ? (encoding >> 23) & 2 : 0;
        candidate->target =
            (uint32_t)(candidate->call + 8 + halfword) + (uint32_t)sign_extend(encoding << 2, 26);
        return true;
    }
    return (encoding & 0x0ffffff0) == 0x012fff30;
}

static bool decode_thumb_call(uint32_t halfwords, Candidate *candidate)
{
    uint32_t first = halfwords & 0xffff;
    uint32_t second = halfwords >> 16;
    if ((first & 0xf800) == 0xf000 && (second & 0xe800) == 0xe800) {
        uint32_t offset = (uint32_t)sign_extend((first & 0x7ff) << 12 | (second & 0x7ff) << 1, 23);
        uint32_t target = (uint32_t)candidate->call + 4 + offset;
        candidate->target = second & 0x1000 ? target : align_down(target, 4);
        return true;
    }
    candidate->call += 2;
    return (second & 0xff87) == 0x4780;
}

static void consider(Machine *machine, uint32_t word, GuestAddr caller_sp, Candidate **candidates)
{
    Candidate candidate = {.call = align_down(word, 2) - 4, .caller_sp = caller_sp};
    uint32_t before = 0;
    if (word % 4 != 2 && mem_accessible(machine->memory, candidate.call, 4, ACCESS_FETCH) == 4 &&
        mem_peek(machine->memory, candidate.call, &before, sizeof before) &&
        (word & 1 ? decode_thumb_call(before, &candidate) : decode_arm_call(before, &candidate)))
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

static bool in_same_function(Machine *machine, GuestAddr a, GuestAddr b)
{
    Symbol function;
    return symbols_at(machine->symbols, a, &function) && b - function.address < function.size;
}

CallChain stack_scan(Machine *machine, const Registers *regs, uint64_t size)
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
        (!in_same_function(machine, regs->pc, in_link->call) ||
         in_same_function(machine, regs->pc, in_link->target)))
        arrins(candidates, 0, *in_link);
    arrfree(in_link);

    size_t count = arrlenu(candidates);
    CallChain chain = {alloc_zeroed(count + 1, sizeof(CallFrame)), 1, true};
    chain.frames[0] = (CallFrame){.pc = regs->pc, .sp = regs->sp};
    for (size_t next = 0; next < count; next++) {
        CallFrame *callee = &chain.frames[chain.count - 1];
        next = find_caller(machine, candidates, next, callee->pc);
        callee->bytes = candidates[next].caller_sp - callee->sp;
        chain.frames[chain.count++] =
            (CallFrame){.pc = candidates[next].call, .sp = candidates[next].caller_sp};
    }
    arrfree(candidates);
    return chain;
}
