/*
 * The source of a compilation unit in C or C++, where it is still what was compiled. What is read
 * is kept for as long as the process lasts.
 */
#pragma once

#include "core/debug/origin/source/tokens.h"
#include "core/program/symbols/module.h"

typedef struct SourceUnit SourceUnit;

/* NULL for another language, or if one of the unit's files is newer than the program. */
SourceUnit *source_unit_at(Symbols *symbols, GuestAddr pc);

bool source_unit_is_c(const SourceUnit *unit);

/* Whether the file was written after the program or library that holds `pc`. */
bool source_is_newer(Symbols *symbols, GuestAddr pc, const char *path);

/* The first token at a place. With column 0 it is the first of the line. May be NULL. */
const Token *source_unit_token(SourceUnit *unit, const char *path, unsigned line, unsigned column);

/* The name in the entry's declaration, if that is where the debug info has it; or NULL. */
const Token *source_unit_declaration(SourceUnit *unit, Dwarf_Die *die);

/* A function that the unit defines or declares outside any class or namespace. */
bool source_unit_function(SourceUnit *unit, const char *name, Dwarf_Die *function);

/* Whether the name is a function's, and so not that of a macro from a header that was not read. */
bool source_unit_knows_function(SourceUnit *unit, const char *name);
