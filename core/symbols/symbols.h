/*
 * Names and source lines for guest addresses. Adding a module costs nothing: its file is read
 * when a question first needs it. Strings last as long as the Symbols.
 */
#pragma once

#include "core/base/base.h"

typedef struct Symbols Symbols;

Symbols *symbols_create(void);
void symbols_destroy(Symbols *symbols);

/*
 * Says that guest addresses [start, end) hold the file at `path` from `file_offset` on. It
 * replaces what covered them. A file that is no ELF gives only its name and offsets.
 */
void symbols_add_mapping(Symbols *symbols, const char *path, GuestAddr start, GuestAddr end,
                         uint64_t file_offset);
void symbols_remove_range(Symbols *symbols, GuestAddr start, GuestAddr end);

/* Each string is NULL when unknown. */
typedef struct SourcePlace {
    const char *function; /* demangled */
    const char *file;     /* as the compiler recorded it */
    const char *path;     /* where the file should be, for showing its lines */
    unsigned line, column;
    const char *module; /* base name */
    uint64_t module_offset;
    bool inlined; /* into the next place */
} SourcePlace;

/* Fills at least one place: inlined calls from the innermost out, then the real function. */
size_t symbols_locate(Symbols *symbols, GuestAddr pc, SourcePlace *places, size_t room);

typedef struct Symbol {
    const char *name;  /* demangled */
    GuestAddr address; /* without the Thumb bit */
    uint64_t size;
    bool is_function, is_thumb;
} Symbol;

/* The function or object that covers `address`. Cheap enough to call for every trace event. */
bool symbols_at(Symbols *symbols, GuestAddr address, Symbol *symbol);

/* By its linker name, or its demangled name with or without parameters. */
bool symbols_find(Symbols *symbols, const char *name, Symbol *symbol);
