/*
 * Answers whether one of some chosen functions starts at an address. It is cheap enough to ask of
 * every instruction that is translated, and searches each file once, when its code first runs.
 */
#pragma once

#include "core/base/address_filter.h"
#include "core/program/symbols/module.h"

/* An stb_ds map, from a function's address in its file (without the Thumb bit) to a table's row. */
typedef struct FunctionRows {
    GuestAddr key;
    const void *value;
} FunctionRows;

/* `is_program` is false for a library. */
typedef FunctionRows *FunctionSearch(Module *module, bool is_program);

/* All zero but for `search` at first. */
typedef struct FunctionIndex {
    FunctionSearch *search;
    struct {
        Module *key;
        FunctionRows *value;
    } * modules;
    size_t latest;            /* a guess at an index into it */
    AddressFilter starts;     /* the keys of all their rows */
    FunctionRows recent[128]; /* by guest address */
} FunctionIndex;

/* The row for the function that starts at `pc`, or NULL. */
const void *function_index_at(FunctionIndex *index, Symbols *symbols, GuestAddr pc);
/* A faster way to the same, for a `pc` that has been asked about since its file was mapped. */
const void *function_index_recall(FunctionIndex *index, Symbols *symbols, GuestAddr pc);
/* All that were found in the file that is mapped at `address`. Their keys lack its `*bias`. */
FunctionRows *function_index_of_file(FunctionIndex *index, Symbols *symbols, GuestAddr address,
                                     GuestAddr *bias);
void function_index_free(FunctionIndex *index);

/* Whether a symbol fits a pattern of shell wildcards. */
bool symbol_matches(const char *pattern, const char *symbol);
