/*
 * Finds the functions through which a program allocates and frees memory: by name, or by their code
 * where a static program has been stripped. They call one another, as `operator new` calls
 * `malloc`, so whoever watches them counts only a thread's outermost call.
 */
#pragma once

#include "core/memory/memory.h"
#include "core/program/symbols/function_index.h"

/* A block must go back to the family that it came from. */
typedef enum AllocatorFamily {
    FAMILY_MALLOC,
    FAMILY_NEW,
    FAMILY_NEW_ARRAY,
    FAMILY_RUST,
    FAMILY_LINEAR, /* libctru's heap for the GPU and the DSP */
    FAMILY_VRAM,
    FAMILY_POOL, /* the program's own, which it describes by Valgrind's client requests */
} AllocatorFamily;

typedef struct AllocatorFunction {
    const char *symbol; /* as the linker knows it; it may hold shell wildcards */
    const char *name;   /* as a programmer does */
    AllocatorFamily family;
    /*
     * A letter for each argument: `s` the size, `n` a count that multiplies it, `a` the alignment,
     * `p` the block to free or resize, `m` the block to measure, `o` where the result goes, and `-`
     * anything else. A function with neither `s` nor `p` only works on the allocator's own records.
     */
    const char *arguments;
    bool zeroes; /* a new block */
} AllocatorFunction;

typedef struct AllocatorEntry {
    GuestAddr address; /* without the Thumb bit */
    const AllocatorFunction *function;
} AllocatorEntry;

/*
 * Those of the program and of every library that is loaded now, each address once. The result is an
 * stb_ds array for the caller to free. It is empty if no allocator is recognised.
 */
AllocatorEntry *allocators_find(Symbols *symbols, GuestMemory *memory, Arch arch);

/* The same for one file, for a FunctionIndex whose rows are AllocatorFunctions. */
FunctionRows *allocators_search(Module *module, bool is_program);
/* The same for a program with no names at all, such as a 3DSX, by its guest addresses. */
FunctionRows *allocators_search_memory(Symbols *symbols, GuestMemory *memory, Arch arch);

/* The name of an allocator that has taken the place of `malloc` and is not followed, or NULL. */
const char *allocators_replacement(Symbols *symbols);

/* What a call asks for. An argument that the function lacks is 0. */
typedef struct AllocatorRequest {
    bool allocates, frees; /* `realloc` does both */
    bool measures;
    uint64_t size; /* UINT64_MAX if the count makes it overflow */
    uint64_t alignment;
    GuestAddr block;
    GuestAddr result_place;
} AllocatorRequest;

/* From the registers at the function's entry. */
AllocatorRequest allocator_request(const AllocatorFunction *function, const Registers *regs);
/* The block that the call has made, or 0. `returned` is the first register at its return. */
GuestAddr allocator_result(const AllocatorRequest *request, uint64_t returned, GuestMemory *memory,
                           Arch arch);

/* "free", "operator delete[]". */
const char *allocator_family_releaser(AllocatorFamily family);
/* "malloc", "operator new[]". */
const char *allocator_family_name(AllocatorFamily family);

static inline bool allocator_is_operator(const AllocatorFunction *function)
{
    return function->family == FAMILY_NEW || function->family == FAMILY_NEW_ARRAY;
}
