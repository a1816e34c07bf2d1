/* What each function of a stripped program calls, and which signatures of an allocator it has. */
#pragma once

#include "core/base/containers.h"
#include "core/program/allocators/stripped.h"
#include "core/program/code/listing.h"

typedef enum Signature {
    /* glibc's messages: */
    SIGNATURE_REALLOC,
    SIGNATURE_MEMALIGN,
    SIGNATURE_FREES_CHUNK,
    /* musl's largest small size, and accesses to the byte before a block that holds its index: */
    SIGNATURE_MUSL_THRESHOLD,
    SIGNATURE_READS_SLOT,
    SIGNATURE_WRITES_SLOT,
} Signature;

#define BIT(signature) (1U << (signature))

typedef struct FunctionSummary {
    GuestAddr start;
    uint64_t size;
    unsigned signatures;
    size_t *callees; /* indexes, in the order of the calls; an stb_ds array, as is the next */
    size_t *jumped_to;
    bool calls_by_pointer;
    GuestAddr first_caller, last_caller; /* of those that call or jump to it; 0 if none does */
} FunctionSummary;

/* A function that only passes its call on. */
typedef struct Stub {
    GuestAddr key, target;
    uint64_t size;
    unsigned uses,
        sized_uses; /* calls and jumps, and those that have just set argument 2 to a number */
} Stub;

typedef struct CodeSummary {
    FunctionSummary *all; /* by address; an stb_ds array */
    Stub *stubs;          /* an stb_ds map */
} CodeSummary;

CodeSummary summarise_code(Module *module);
void code_summary_free(CodeSummary *summaries);

static inline bool is_among(const size_t *indexes, size_t count, size_t index)
{
    for (size_t i = 0; i < count; i++) {
        if (indexes[i] == index)
            return true;
    }
    return false;
}

/* Whether it calls the function with that index, or jumps to it. */
static inline bool function_uses(const FunctionSummary *function, size_t index)
{
    return is_among(function->callees, arrlenu(function->callees), index) ||
           is_among(function->jumped_to, arrlenu(function->jumped_to), index);
}

static inline bool function_is_leaf(const FunctionSummary *function)
{
    return !function->callees && !function->jumped_to && !function->calls_by_pointer;
}

/* Each gives an stb_ds array, which is empty if the program has another allocator. */
RecognisedFunction *recognise_glibc(const FunctionSummary *all);
RecognisedFunction *recognise_musl(const FunctionSummary *all);

/* stripped_cxx.c: adds C++'s operators, given what else has been found. */
void recognise_operators(CodeSummary *summaries, RecognisedFunction **found);
