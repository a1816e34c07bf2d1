/*
 * Names and source lines for guest addresses. Adding a module costs nothing: its file is read
 * when a question first needs it. Strings last as long as the Symbols.
 */
#pragma once

#include "core/arch/registers.h"

typedef struct Symbols Symbols;

Symbols *symbols_create(void);
void symbols_destroy(Symbols *symbols);

/* Separate debug files are looked for under this folder too. */
void symbols_set_sysroot(Symbols *symbols, const char *sysroot);

/*
 * Says that guest addresses [start, end) hold the file at `path` from `file_offset` on. It
 * replaces what covered them. A file that is no ELF gives only its name and offsets. A relative
 * path is taken from the working directory of this moment.
 */
void symbols_add_mapping(Symbols *symbols, const char *path, GuestAddr start, GuestAddr end,
                         uint64_t file_offset);
/*
 * Says that the ELF file at `path` describes guest addresses [start, end), each of which is the
 * file's own address plus `bias`. For an image that was loaded from something else, like a 3DSX.
 */
void symbols_add_image(Symbols *symbols, const char *path, GuestAddr start, GuestAddr end,
                       GuestAddr bias);
void symbols_remove_range(Symbols *symbols, GuestAddr start, GuestAddr end);

/*
 * The path of a file that has been written to since it was mapped, or NULL. It asks the host about
 * each mapping. No more names are read from a file that has become shorter.
 */
const char *symbols_overwritten_file(Symbols *symbols);

/* From now on the absolute `path` is read from `fd`, which stays open; or not at all with -1. */
void symbols_provide_file(Symbols *symbols, const char *path, int fd);

typedef struct SymbolsChange {
    const char *path; /* absolute, or NULL if the range was removed */
    GuestAddr start, end;
    uint64_t offset_or_bias;
    bool is_image;
} SymbolsChange;

typedef struct SymbolsObserver {
    void (*changed)(void *context, const SymbolsChange *change); /* afterwards; or NULL */
    void *context;
} SymbolsObserver;

/* Returns the one before, for the new one to call in turn. */
SymbolsObserver symbols_set_observer(Symbols *symbols, SymbolsObserver observer);

/* What is mapped where. */
typedef struct SymbolsSnapshot SymbolsSnapshot;
SymbolsSnapshot *symbols_snapshot(const Symbols *symbols);
void symbols_restore(Symbols *symbols, const SymbolsSnapshot *snapshot);
void symbols_drop_snapshot(SymbolsSnapshot *snapshot);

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
size_t symbols_locate(Symbols *symbols, GuestAddr pc, SourcePlace *places, size_t capacity);

typedef struct Symbol {
    const char *name;  /* demangled */
    GuestAddr address; /* without the Thumb bit */
    uint64_t size;
    bool is_function, is_thumb;
    bool is_global; /* or weak */
} Symbol;

/* The function or object that covers `address`. Cheap enough to call for every trace event. */
bool symbols_at(Symbols *symbols, GuestAddr address, Symbol *symbol);

/* By its linker name, or its demangled name with or without parameters. */
bool symbols_find(Symbols *symbols, const char *name, Symbol *symbol);

typedef enum Content {
    CONTENT_UNKNOWN,
    CONTENT_ARM,
    CONTENT_THUMB,
    CONTENT_A64,
    CONTENT_DATA, /* a literal pool, or a section that holds no code */
} Content;

/* What the toolchain put at `address`, by the file's mapping symbols, functions and sections. */
Content symbols_content_at(Symbols *symbols, GuestAddr address);

/*
 * The thread-local variable that covers `offset` in the TLS segment of the module that is mapped
 * at `module_address`. The symbol's `address` is its own offset.
 */
bool symbols_tls_at(Symbols *symbols, GuestAddr module_address, uint64_t offset, Symbol *symbol);

/* A module's thread-local block as the linker laid it out. */
typedef struct TlsLayout {
    GuestAddr image; /* of the initial values, .tdata, in guest memory */
    uint64_t image_size;
    uint64_t zeroed_offset; /* of .tbss; `size` if there is none */
    uint64_t size, alignment;
    Symbol
        *variables; /* by offset, as from symbols_tls_at; an stb_ds array for the caller to free */
} TlsLayout;

/* From section headers, since a 3DS program has no PT_TLS. False if there is no block. */
bool symbols_tls_layout(Symbols *symbols, GuestAddr module_address, TlsLayout *layout);
/* The same without the variables, for which no symbol is read. */
bool symbols_tls_sections(Symbols *symbols, GuestAddr module_address, TlsLayout *layout);

/* An address in the file that was mapped `index`th, the program being 0; or 0 if it has gone. */
bool symbols_module_address(const Symbols *symbols, size_t index, GuestAddr *address);

/*
 * Where to stop for a source line: once for each copy of it, inlined ones too. `file` may be any
 * trailing part of the path. A line without code gives way to the next that has some, which is
 * left in `*line`. The result is an stb_ds array for the caller to free.
 */
GuestAddr *symbols_line_addresses(Symbols *symbols, const char *file, unsigned *line);
