/* The unwind tables of one file, at the file's own addresses. Each is indexed on first use. */
#pragma once

#include "core/base/spans.h"
#include "core/program/elf/elf_open.h"
#include "core/program/unwind/rules.h"

/* In the order in which to trust them. */
typedef enum TableKind {
    TABLE_EH_FRAME,
    TABLE_DEBUG_FRAME,
    TABLE_EXIDX, /* right only at calls: it has one row for a whole function */
    TABLE_KIND_COUNT,
} TableKind;

extern const char *const table_names[TABLE_KIND_COUNT];

typedef struct UnwindTables UnwindTables;

/* `debug` holds .debug_frame, and may be `elf` itself. Both must outlive the tables. */
UnwindTables *unwind_tables_create(Elf *elf, Elf *debug);
void unwind_tables_destroy(UnwindTables *tables);

/* The code that each entry describes, as an stb_ds array. */
const Span *unwind_entries(UnwindTables *tables, TableKind kind);

/* Why part of the table could not be indexed, or NULL. */
const char *unwind_table_damage(UnwindTables *tables, TableKind kind);

typedef void RowVisitor(void *context, const UnwindRow *row);

/* Visits an entry's rows in order, up to any fault in it. Returns that fault in words, or NULL. */
const char *unwind_rows(UnwindTables *tables, TableKind kind, const Span *entry, RowVisitor *visit,
                        void *context);

/* From the first table that has one. */
bool unwind_row_at(UnwindTables *tables, GuestAddr pc, UnwindRow *row);
