/*
 * newlib's allocator in ARM code that has no names, as in most 3DS homebrew. Every devkitARM since
 * 2015 compiles the first instructions of its functions alike: a request is rounded by adding 11
 * and comparing with 22, the heap is locked, and a block's size is read from 4 bytes before it.
 */
#include "core/program/allocators/stripped.h"

#include "core/base/containers.h"
#include "core/program/code/effect.h"

#include <string.h>

enum {
    OPENING_INSTRUCTIONS = 20,
    ALWAYS = 14,
};

/* What the first instructions of a function do. Each number counts from 1, and is 0 for never. */
typedef struct Prologue {
    GuestAddr start;
    unsigned rounds_at, compares_22_at, compares_8_at, reads_size_at, calls_at;
    unsigned rounded_register;
    GuestAddr first_callee, second_callee;
} Prologue;

static Effect effect_at(Bytes code, GuestAddr base, size_t index, uint32_t *word)
{
    memcpy(word, code.data + 4 * index, sizeof *word);
    return instruction_effect(&(Instruction){ISA_ARM, base + 4 * index, *word, sizeof *word});
}

static void note(unsigned *when, bool happens, unsigned now)
{
    if (happens && !*when)
        *when = now;
}

static Prologue prologue_at(Bytes code, GuestAddr base, size_t first)
{
    Prologue prologue = {.start = base + 4 * first};
    for (unsigned now = 1; now <= OPENING_INSTRUCTIONS && first + now <= code.size / 4; now++) {
        uint32_t word;
        const Effect effect = effect_at(code, base, first + now - 1, &word);
        if (effect_ends_block(&effect))
            break;
        const bool compares = effect.operation == OP_COMPARE && effect.rm == REG_NONE;
        note(&prologue.rounds_at, effect.operation == OP_ADD && effect.immediate == 11, now);
        note(&prologue.compares_22_at, compares && effect.immediate == 22, now);
        note(&prologue.compares_8_at, compares && effect.immediate == 8 && effect.rn == 1, now);
        note(&prologue.reads_size_at, effect.operation == OP_LOAD && effect.immediate == -4, now);
        note(&prologue.calls_at, effect.control == CONTROL_CALL, now);
        if (prologue.rounds_at == now)
            prologue.rounded_register = effect.rn;
        if (prologue.calls_at == now)
            prologue.first_callee = effect.target;
        else if (effect.control == CONTROL_CALL && !prologue.second_callee)
            prologue.second_callee = effect.target;
    }
    return prologue;
}

/* A function is whatever is called, or jumped to without a condition, and saves LR soon. */
static Prologue *prologues_of(Bytes code, GuestAddr base)
{
    const size_t count = code.size / 4;
    bool *is_target = alloc_zeroed(count + 1, sizeof(bool));
    uint32_t word;
    for (size_t i = 0; i < count; i++) {
        memcpy(&word, code.data + 4 * i, sizeof word);
        if (word >> 28 == ALWAYS && (word & 0x0e000000) == 0x0a000000)
            is_target[min_u64((effect_at(code, base, i, &word).target - base) / 4, count)] = true;
    }
    Prologue *prologues = NULL;
    const size_t saves_within = 8;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i; is_target[i] && j < min_u64(i + saves_within, count); j++) {
            const Effect effect = effect_at(code, base, j, &word);
            if (effect.saves_link)
                arrput(prologues, prologue_at(code, base, i));
            if (effect.saves_link || effect_ends_block(&effect) || is_target[j + 1])
                break;
        }
    }
    free(is_target);
    return prologues;
}

static bool is_malloc(const Prologue *prologue)
{
    return prologue->rounds_at && prologue->rounded_register == 1 && prologue->calls_at &&
           prologue->compares_22_at > prologue->rounds_at;
}

static const char *symbol_of(const Prologue *prologue, const Prologue *allocator)
{
    const bool locks = prologue->first_callee == allocator->first_callee;
    const bool then_reads_size = prologue->reads_size_at > prologue->calls_at;
    if (prologue == allocator)
        return "_malloc_r";
    if (prologue->compares_8_at && prologue->rounds_at && prologue->compares_22_at)
        return "_memalign_r";
    if (locks && prologue->rounds_at)
        return "_realloc_r";
    if (locks && then_reads_size)
        return "_free_r";
    /*
     * Whatever else takes the heap's lock works on its records. malloc_trim may call sysconf first.
     */
    if (locks || prologue->second_callee == allocator->first_callee)
        return "_mallinfo_r";
    return prologue->first_callee == allocator->start && then_reads_size ? "_calloc_r" : NULL;
}

/* It calls nothing. It tests for NULL, reads the block's size, and tests that for a mapping. */
static void add_usable_size(Bytes code, GuestAddr address, RecognisedFunction **found)
{
    uint32_t words[4];
    for (size_t at = 0; at + sizeof words <= code.size; at += sizeof *words) {
        memcpy(words, code.data + at, sizeof words);
        if (words[0] == 0xe3510000 && (words[2] & 0xffff0fff) == 0xe5110004 &&
            (words[3] & 0xfff0ffff) == 0xe3100002)
            arrput(*found, ((RecognisedFunction){address + at, "_malloc_usable_size_r"}));
    }
}

RecognisedFunction *recognise_newlib(Bytes code, GuestAddr address)
{
    Prologue *prologues = prologues_of(code, address);
    RecognisedFunction *found = NULL;
    /* `malloc` is only believed if a `free` takes the same lock. */
    bool has_free = false;
    for (size_t i = 0; i < arrlenu(prologues) && !has_free; i++) {
        arrfree(found);
        for (size_t j = 0; is_malloc(&prologues[i]) && j < arrlenu(prologues); j++) {
            const char *symbol = symbol_of(&prologues[j], &prologues[i]);
            if (symbol)
                arrput(found, ((RecognisedFunction){prologues[j].start, symbol}));
            has_free |= symbol && strcmp(symbol, "_free_r") == 0;
        }
    }
    if (has_free)
        add_usable_size(code, address, &found);
    else
        arrfree(found);
    arrfree(prologues);
    return found;
}
