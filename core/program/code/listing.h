/* A file's code, cut into functions and told apart from the data that lies within it. */
#pragma once

#include "core/program/symbols/module.h"

typedef struct Function {
    GuestAddr start, end;
    const char *name; /* the linker's; NULL for code that no symbol covers */
} Function;

typedef struct Listing {
    Module *module;
    SymbolTable *symbols;
    bool decodable; /* little-endian ARM or AArch64; otherwise there are only the functions */
    Arch arch;
    Span *sections;       /* that hold code; all of these are stb_ds arrays, in address order */
    Function *functions;  /* together they cover those sections */
    Span *function_spans; /* in step with `functions` */
    Span *code;           /* runs of instructions; the value is their InstructionSet */
    uint64_t unexplored;  /* bytes that a file without mapping symbols left unaccounted for */
} Listing;

Listing *listing_create(Module *module);
void listing_destroy(Listing *listing);

/* NULL outside the code. */
const Function *listing_function_at(const Listing *listing, GuestAddr address);

/*
 * discover.c: fills in `code` and `unexplored`, and adds the functions that it meets to `starts`.
 */
void discover_code(Listing *listing, Span **starts);
