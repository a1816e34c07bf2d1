/* Decodes the call instructions of a chain from the program's files. */
#include "core/machine/findings/call_sites.h"

#include "core/base/alloc.h"
#include "core/program/code/effect.h"
#include "core/program/symbols/module.h"

#include <string.h>

enum {
    CLOSELY_READ_CALLS = 1000
};

/*
 * Where the direct call at `pc` goes, with the Thumb bit; 0 if it is none in that instruction set.
 */
static GuestAddr call_target(Symbols *symbols, InstructionSet isa, GuestAddr pc)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, pc, &bias);
    GElf_Ehdr header;
    if (!module || !gelf_getehdr(module_elf(module), &header) ||
        (header.e_machine == EM_AARCH64) != (isa == ISA_A64))
        return 0;
    Bytes bytes = symbol_table_bytes(module_symbols(module), pc - bias);
    Instruction instruction;
    if (!instruction_from_bytes(isa, pc, bytes.data, bytes.size, &instruction))
        return 0;
    Effect effect = instruction_effect(&instruction);
    return effect.control == CONTROL_CALL ? effect.target : 0;
}

static bool is_far_jump(Symbols *symbols, const CallFrame *inner, const CallFrame *outer,
                        bool is_innermost)
{
    GuestAddr target = outer->interrupted ? 0 : call_target(symbols, ISA_THUMB, outer->pc);
    if (!(target & 1))
        return false;
    Symbol function;
    if (symbols_at(symbols, outer->pc, &function))
        return function.is_thumb && target - 1 > function.address &&
               target - function.address < function.size &&
               inner->pc - function.address < function.size;
    /* Without names: a function that goes on to make a call would have had to save LR. */
    return !is_innermost && !inner->interrupted && inner->sp == outer->sp &&
           !symbols_at(symbols, inner->pc, &function);
}

void chain_merge_far_jumps(Symbols *symbols, CallChain *chain)
{
    CallFrame inner = chain->count ? chain->frames[0] : (CallFrame){0};
    size_t kept = min_u64(chain->count, 1);
    for (size_t i = 1; i < chain->count; i++) {
        const CallFrame frame = chain->frames[i];
        /* A jump leaves SP alone, and what follows seldom moves it; real calls nearly always do. */
        bool may_be_jump = inner.sp == frame.sp || i < CLOSELY_READ_CALLS;
        if (may_be_jump && is_far_jump(symbols, &inner, &frame, i == 1)) {
            chain->frames[kept - 1].bytes += frame.bytes;
            chain->frames[kept - 1].depth = frame.depth;
        } else {
            chain->frames[kept++] = frame;
        }
        inner = frame;
    }
    chain->count = kept;
}

size_t calls_leading_to(Symbols *symbols, const Stack *stack, GuestAddr pc, GuestAddr sp)
{
    const unsigned bl_and_thumb_bit = 5;
    const CallFrame inner = {.pc = pc, .sp = sp};
    size_t jumps = 0;
    for (OpenCall call; stack_open_call(stack, sp, jumps, &call) && call.return_address & 1;
         jumps++) {
        const CallFrame outer = {.pc = call.return_address - bl_and_thumb_bit, .sp = call.sp};
        if (!is_far_jump(symbols, &inner, &outer, true))
            break;
    }
    return stack_calls_open_at(stack, sp) - jumps;
}

GuestAddr direct_callee(Symbols *symbols, GuestAddr pc)
{
    const Content content = symbols_content_at(symbols, pc);
    const InstructionSet isa = content == CONTENT_THUMB ? ISA_THUMB
                               : content == CONTENT_ARM ? ISA_ARM
                                                        : ISA_A64;
    return call_target(symbols, isa, pc) & ~(GuestAddr)1;
}

char *import_called_at(Symbols *symbols, GuestAddr pc)
{
    for (InstructionSet isa = ISA_ARM; isa <= ISA_A64; isa++) {
        GuestAddr target = call_target(symbols, isa, pc) & ~(GuestAddr)1;
        Symbol stub;
        const char *suffix =
            target && symbols_at(symbols, target, &stub) ? strstr(stub.name, "@plt") : NULL;
        if (suffix)
            return alloc_printf("%.*s", (int)(suffix - stub.name), stub.name);
    }
    return NULL;
}
