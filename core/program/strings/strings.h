/*
 * The C library's string functions, and what the standard lets each call read and write. Their
 * code reads whole words and vectors beyond that on purpose, so a check of memory judges a call by
 * this contract at its entry, and not by its instructions.
 */
#pragma once

#include "core/memory/memory.h"
#include "core/program/symbols/function_index.h"

typedef enum StringContract {
    STRING_LENGTH,  /* reads a string */
    STRING_FIND,    /* reads a string up to a character */
    BYTES_FIND,     /* reads bytes up to a value */
    BYTES_READ,     /* reads a given number of bytes */
    STRING_COMPARE, /* reads two strings until they differ */
    STRING_COMPARE_CASELESS,
    BYTES_COMPARE, /* reads two arrays until they differ */
    STRING_SEARCH, /* reads one string, and at least the start of another */
    STRING_COPY,
    STRING_APPEND,
    BYTES_COPY,
    BYTES_MOVE, /* the same, but the two may overlap */
    BYTES_FILL,
} StringContract;

typedef struct StringFunction {
    const char *name;
    StringContract contract;
    int count_argument; /* which argument is the size or the limit, from 0; or -1 */
} StringFunction;

/*
 * For a FunctionIndex, whose rows are then StringFunctions. It finds them by name, along with each
 * version that an ifunc may choose. A stripped static program has none.
 */
FunctionRows *string_functions_search(Module *module, bool is_program);

typedef struct ByteRange {
    GuestAddr start;
    uint64_t size;
} ByteRange;

/* A range that the call lacks is empty. A string's range ends early where memory does. */
typedef struct StringAccesses {
    ByteRange read[2]; /* through the first argument and the second */
    ByteRange written;
} StringAccesses;

/* From the first three arguments and from memory, at the function's entry. */
StringAccesses string_accesses(const StringFunction *function, const uint64_t *arguments,
                               GuestMemory *memory);

/*
 * The most that a short call on bytes could access, which is known without reading memory. That is
 * often enough to show that the call is legal. False for other calls.
 */
static inline bool string_accesses_at_most(StringContract contract, const uint64_t *arguments,
                                           StringAccesses *accesses)
{
    const uint64_t longest_comparison = 56;
    const ByteRange first = {arguments[0], arguments[2]};
    const ByteRange second = {arguments[1], arguments[2]};
    const ByteRange none = {0};
    const bool compares = contract == BYTES_COMPARE;
    accesses->read[0] = compares ? first : none;
    accesses->read[1] = contract == BYTES_FILL ? none : second;
    accesses->written = compares ? none : first;
    return compares ? first.size <= longest_comparison : contract >= BYTES_COPY;
}

/* Whether what it reads decides its result or its length, rather than only being copied. */
static inline bool string_function_examines(const StringFunction *function)
{
    return function->contract < BYTES_COPY;
}
