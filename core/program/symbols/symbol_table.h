/* The symbols of one file, at the file's own addresses. Each index is built on first use. */
#pragma once

#include "core/base/spans.h"
#include "core/program/elf/elf_open.h"
#include "core/program/symbols/symbols.h"

typedef struct SymbolTable SymbolTable;

/* `debug` is its separate debug file, or NULL. Both must outlive the table. */
SymbolTable *symbol_table_create(Elf *elf, Elf *debug);
void symbol_table_destroy(SymbolTable *table);

bool symbol_table_at(SymbolTable *table, GuestAddr address, Symbol *symbol);
/* The same symbol's name without the cost of demangling, or NULL. */
const char *symbol_table_linker_name(SymbolTable *table, GuestAddr address);
bool symbol_table_tls_at(SymbolTable *table, uint64_t offset, Symbol *symbol);
bool symbol_table_tls_layout(SymbolTable *table, TlsLayout *layout);
/* All of the layout but its variables. */
bool tls_sections(Elf *elf, TlsLayout *layout);

/* By linker name, or else with `demangled` by what people call it. */
bool symbol_table_find(SymbolTable *table, const char *name, bool demangled, Symbol *symbol);

/* The first function that starts at or after `address`. Its name is not demangled. */
bool symbol_table_next_function(SymbolTable *table, GuestAddr address, Symbol *symbol);

/* By mapping symbols, else functions, else sections. The answer holds up to `*end`. */
Content symbol_table_content(SymbolTable *table, GuestAddr address, GuestAddr *end);
bool symbol_table_marks_data(SymbolTable *table);

/* The sections in memory, as an stb_ds array. Bit 0 of a value says that it holds code. */
const Span *symbol_table_sections(const SymbolTable *table);

/* The file's contents from `address` to the end of its section. */
Bytes symbol_table_bytes(const SymbolTable *table, GuestAddr address);
