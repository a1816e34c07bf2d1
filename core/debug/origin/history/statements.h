/*
 * Finds the statements of the source that a run passed. The line table marks where each begins,
 * even if the compiler has left it no instruction.
 */
#pragma once

#include "core/debug/origin/history/past.h"

#include <elfutils/libdw.h>

/* Those that begin at `pc`, in order; an stb_ds array. A place has only its file and its line. */
SourcePlace *statements_at(Symbols *symbols, GuestAddr pc);

typedef struct PastStatement {
    SourcePlace place;
    uint64_t moment;
} PastStatement;

/*
 * Those of one thread from `last` back to `first`, both included; an stb_ds array, latest first.
 */
PastStatement *statements_between(Past *past, uint64_t first, uint64_t last);

/* As source_map_scopes, for a guest's address. */
size_t scopes_at(Symbols *symbols, GuestAddr pc, Dwarf_Die *scopes, size_t capacity);

/* The tag of a variable's type or a function's result, past typedefs and qualifiers; or 0. */
int tag_of_type(Dwarf_Die *die);
