/* Lines and inlined calls from DWARF, at the file's own addresses. Units are read as needed. */
#pragma once

#include "core/program/symbols/symbols.h"

#include <elfutils/libdw.h>

typedef struct SourceMap SourceMap;

/* `dwarf` must outlive the map. */
SourceMap *source_map_create(Dwarf *dwarf);
void source_map_destroy(SourceMap *map);

/* As symbols_locate, without the module. The places must come zeroed; `capacity` is at least 1. */
size_t source_map_locate(SourceMap *map, GuestAddr pc, SourcePlace *places, size_t capacity);

/* The function at `pc`, then the blocks and inlined calls that hold it, innermost last. */
size_t source_map_scopes(SourceMap *map, GuestAddr pc, Dwarf_Die *scopes, size_t capacity);

/* The line table of the unit at `pc`, in address order; or NULL. */
Dwarf_Lines *source_map_rows(SourceMap *map, GuestAddr pc, size_t *count);

/* Where the statements that begin at `pc` are, in order and without functions; an stb_ds array. */
SourcePlace *source_map_statements(SourceMap *map, GuestAddr pc);

/* Whether `tail` is `path`, which may be NULL, or its last parts. */
bool path_ends_with(const char *path, const char *tail);

typedef struct LineSearch {
    const char *file;
    unsigned wanted;
    unsigned found;       /* the lowest line from `wanted` on that has code, so far; or 0 */
    GuestAddr *addresses; /* of that line; an stb_ds array */
} LineSearch;

/* Carries a search on through one more file, which is loaded at `bias`. */
void source_map_search(SourceMap *map, GuestAddr bias, LineSearch *search);
