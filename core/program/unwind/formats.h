/* The two formats behind tables.h. */
#pragma once

#include "core/program/unwind/tables.h"

typedef struct Table {
    Elf *elf;
    Arch arch;
    TableKind kind;
    Bytes bytes;
    GuestAddr address;
    bool indexed;
    Span *entries; /* the value is the entry's offset */
    const char *damage;
} Table;

void cfi_index(Table *table);
const char *cfi_rows(const Table *table, const Span *entry, RowVisitor *visit, void *context);

void exidx_index(Table *table);
const char *exidx_rows(const Table *table, const Span *entry, RowVisitor *visit, void *context);
