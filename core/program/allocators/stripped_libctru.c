/*
 * libctru's allocators of linear memory and VRAM, in ARM code that has no names. Since 2015 each
 * has had a pool, and a tree of its blocks whose nodes take 20 bytes from `malloc`. The function
 * that makes such a node is the allocator, and the others are those that use its pool or its tree.
 */
#include "core/program/allocators/stripped.h"

#include "core/base/containers.h"
#include "core/program/code/effect.h"

#include <string.h>

enum {
    /* In instructions. */
    LONGEST_ALLOCATOR = 160,
    LONGEST_OTHER = 40,
    PROLOGUE = 6,
    NODE_TO_INSERTION = 12,

    NEAR_TREE = 16, /* bytes */
    MOST_VARIABLES = 16,
};

typedef struct Code {
    Bytes bytes;
    GuestAddr address;
    size_t count;
    bool *is_entry; /* for each instruction */
} Code;

typedef struct Allocator {
    size_t entry;
    bool is_vram;
    GuestAddr tree;
    size_t variable_count;
    GuestAddr variables[MOST_VARIABLES]; /* that it passes to its helpers */
} Allocator;

static uint32_t word_at(const Code *code, size_t index)
{
    uint32_t word = 0;
    if (index < code->count)
        memcpy(&word, code->bytes.data + 4 * index, sizeof word);
    return word;
}

static Effect effect_at(const Code *code, size_t index)
{
    return instruction_effect(
        &(Instruction){ISA_ARM, code->address + 4 * index, word_at(code, index), sizeof(uint32_t)});
}

static bool is_call(const Code *code, size_t index)
{
    return word_at(code, index) >> 24 == 0xeb;
}

static bool is_jump(const Code *code, size_t index)
{
    return word_at(code, index) >> 24 == 0xea;
}

/* What `ldr r0, =value` loads, or 0 for another instruction. */
static GuestAddr first_argument(const Code *code, size_t index)
{
    const uint32_t word = word_at(code, index);
    return (word & 0xfffff003) == 0xe59f0000 ? word_at(code, index + 2 + (word & 0xfff) / 4) : 0;
}

/* A function is called, or else reached as `linearAlloc` does, with the usual alignment. */
static void find_entries(Code *code)
{
    const uint32_t aligns_to_128 = 0xe3a01080;
    for (size_t i = 0; i < code->count; i++) {
        if (is_call(code, i) || (is_jump(code, i) && (word_at(code, i - 1) == aligns_to_128 ||
                                                      word_at(code, i - 2) == aligns_to_128)))
            code->is_entry[min_u64((effect_at(code, i).target - code->address) / 4, code->count)] =
                true;
    }
}

/* It has just asked its pool for a chunk, and now asks `malloc` for a node. */
static bool makes_node(const Code *code, size_t index)
{
    const uint32_t asks_for_20 = 0xe3a00014;
    const uint32_t tests_result = 0xe3500000;
    return word_at(code, index) == asks_for_20 && is_call(code, index + 1) &&
           word_at(code, index - 2) == tests_result && is_call(code, index - 3);
}

/* An alignment of less than 16 is raised to that. */
static bool tests_alignment(const Code *code, size_t entry)
{
    for (size_t i = entry; i < entry + PROLOGUE; i++) {
        if (word_at(code, i) == 0xe351000f || word_at(code, i) == 0xe3510010)
            return true;
    }
    return false;
}

static bool describe_allocator(const Code *code, size_t node, Allocator *allocator)
{
    const uint32_t names_vram = 0xe3a0041f; /* mov rd, #0x1f000000 */
    size_t entry = node;
    while (entry && node - entry < LONGEST_ALLOCATOR && !code->is_entry[entry])
        entry--;
    *allocator = (Allocator){.entry = entry};
    for (size_t i = node + 2; i < node + NODE_TO_INSERTION && !is_call(code, i); i++)
        allocator->tree = first_argument(code, i) ?: allocator->tree;
    for (size_t i = entry;
         i < min_u64(entry + LONGEST_ALLOCATOR, code->count) && (i == entry || !code->is_entry[i]);
         i++) {
        const GuestAddr variable = first_argument(code, i);
        /* The pools lie beside the tree. What lies further off belongs to a later function. */
        if (variable - allocator->tree + NEAR_TREE <= 2 * (uint64_t)NEAR_TREE &&
            allocator->variable_count < MOST_VARIABLES)
            allocator->variables[allocator->variable_count++] = variable;
        allocator->is_vram |= (word_at(code, i) & 0xffff0fff) == names_vram;
    }
    return code->is_entry[entry] && tests_alignment(code, entry) && allocator->tree;
}

static bool is_variable_of(const Allocator *allocator, GuestAddr address)
{
    for (size_t i = 0; i < allocator->variable_count; i++) {
        if (allocator->variables[i] == address)
            return true;
    }
    return false;
}

/* Only the function that frees goes on from its search of the tree to make a second call. */
static const char *symbol_of(const Code *code, const Allocator *allocator, size_t entry)
{
    GuestAddr variable = 0;
    for (size_t i = entry; i < entry + PROLOGUE && !variable; i++) {
        const Effect effect = effect_at(code, i);
        if (effect.control != CONTROL_NEXT)
            return NULL;
        variable = first_argument(code, i);
    }
    if (!is_variable_of(allocator, variable))
        return NULL;
    if (variable != allocator->tree)
        return allocator->is_vram ? "vramSpaceFree" : "linearSpaceFree";
    unsigned calls = 0;
    for (size_t i = entry; i < entry + LONGEST_OTHER && calls < 2; i++) {
        const Effect effect = effect_at(code, i);
        calls += is_call(code, i);
        if (effect_ends_block(&effect))
            break;
    }
    if (calls < 2)
        return allocator->is_vram ? "vramGetSize" : "linearGetSize";
    return allocator->is_vram ? "vramFree" : "linearFree";
}

/* The literals of these functions are addresses in the program, or at the ends of VRAM. */
static bool is_literal(const Code *code, const Allocator *allocator, size_t index)
{
    const uint32_t word = word_at(code, index);
    return word <= allocator->tree + NEAR_TREE
               ? word >> 24 == 0 || word + NEAR_TREE >= allocator->tree
               : word >> 24 == 0x1f;
}

/* One that nothing calls directly is known by following the end of another. */
static bool may_start_function(const Code *code, const Allocator *allocator, size_t index)
{
    const Effect before = effect_at(code, index - 1);
    return !is_literal(code, allocator, index) &&
           (code->is_entry[index] || effect_ends_block(&before) ||
            is_literal(code, allocator, index - 1));
}

static void add_functions(const Code *code, const Allocator *allocator, RecognisedFunction **found)
{
    const size_t before = arrlenu(*found);
    const size_t end = min_u64(allocator->entry + 2 * (size_t)LONGEST_ALLOCATOR, code->count);
    bool has_free = false;
    arrput(*found, ((RecognisedFunction){code->address + 4 * allocator->entry,
                                         allocator->is_vram ? "vramMemAlign" : "linearMemAlign"}));
    /* They follow the allocator, whose own code ends at its literals. */
    size_t i = allocator->entry;
    while (i < end && word_at(code, i) != allocator->tree)
        i++;
    for (; i < end; i++) {
        const char *symbol =
            may_start_function(code, allocator, i) ? symbol_of(code, allocator, i) : NULL;
        if (!symbol)
            continue;
        arrput(*found, ((RecognisedFunction){code->address + 4 * i, symbol}));
        has_free |= strstr(symbol, "Free") && !strstr(symbol, "Space");
        while (i < end && !is_literal(code, allocator, i))
            i++;
    }
    /* A `free` that went unseen would make the check misjudge the allocator's own accesses. */
    if (!has_free)
        arrsetlen(*found, before);
}

RecognisedFunction *recognise_libctru(Bytes bytes, GuestAddr address)
{
    Code code = {bytes, address, bytes.size / 4, alloc_zeroed(bytes.size / 4 + 1, sizeof(bool))};
    RecognisedFunction *found = NULL;
    find_entries(&code);
    for (size_t i = 0; i < code.count; i++) {
        Allocator allocator;
        if (makes_node(&code, i) && describe_allocator(&code, i, &allocator))
            add_functions(&code, &allocator, &found);
    }
    free(code.is_entry);
    return found;
}
