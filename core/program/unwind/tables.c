/* Finds a file's unwind tables, and the entry and row that cover an address. */
#include "core/program/unwind/formats.h"

#include "core/base/containers.h"

const char *const table_names[TABLE_KIND_COUNT] = {".eh_frame", ".debug_frame", ".ARM.exidx"};

struct UnwindTables {
    Table tables[TABLE_KIND_COUNT];
};

UnwindTables *unwind_tables_create(Elf *elf, Elf *debug)
{
    UnwindTables *tables = NEW(UnwindTables);
    Arch arch = gelf_getclass(elf) == ELFCLASS64 ? ARCH_AARCH64 : ARCH_ARM;
    for (TableKind kind = 0; kind < TABLE_KIND_COUNT; kind++) {
        Elf *holder = kind == TABLE_DEBUG_FRAME ? debug : elf;
        tables->tables[kind] = (Table){.elf = holder, .arch = arch, .kind = kind};
    }
    return tables;
}

void unwind_tables_destroy(UnwindTables *tables)
{
    for (TableKind kind = 0; tables && kind < TABLE_KIND_COUNT; kind++)
        arrfree(tables->tables[kind].entries);
    free(tables);
}

static Table *indexed(UnwindTables *tables, TableKind kind)
{
    Table *table = &tables->tables[kind];
    if (table->indexed)
        return table;
    table->indexed = true;
    GElf_Shdr header;
    Elf_Scn *section = elf_section_named(table->elf, table_names[kind]);
    if (!gelf_getshdr(section, &header))
        return table;
    table->address = header.sh_addr;
    table->bytes = elf_section_bytes(section);
    (kind == TABLE_EXIDX ? exidx_index : cfi_index)(table);
    spans_sort(table->entries);
    return table;
}

const Span *unwind_entries(UnwindTables *tables, TableKind kind)
{
    return indexed(tables, kind)->entries;
}

const char *unwind_table_damage(UnwindTables *tables, TableKind kind)
{
    return indexed(tables, kind)->damage;
}

const char *unwind_rows(UnwindTables *tables, TableKind kind, const Span *entry, RowVisitor *visit,
                        void *context)
{
    return (kind == TABLE_EXIDX ? exidx_rows : cfi_rows)(indexed(tables, kind), entry, visit,
                                                         context);
}

typedef struct RowSearch {
    GuestAddr pc;
    UnwindRow *row;
    bool found;
} RowSearch;

static void keep_if_covering(void *context, const UnwindRow *row)
{
    RowSearch *search = context;
    if (row->start <= search->pc && search->pc < row->end) {
        *search->row = *row;
        search->found = true;
    }
}

bool unwind_row_at(UnwindTables *tables, GuestAddr pc, UnwindRow *row)
{
    RowSearch search = {pc, row, false};
    for (TableKind kind = 0; !search.found && kind < TABLE_KIND_COUNT; kind++) {
        const Span *entry = spans_find(unwind_entries(tables, kind), pc);
        if (entry)
            unwind_rows(tables, kind, entry, keep_if_covering, &search);
    }
    return search.found;
}
