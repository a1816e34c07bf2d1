/* Indexes one file's symbols by address and by name, and tells its code from its data. */
#include "core/program/symbols/symbol_table.h"

#include "core/base/containers.h"
#include "core/base/spans.h"
#include "core/program/symbols/demangle.h"
#include "core/program/symbols/plt.h"

#include <string.h>

typedef struct Entry {
    const char *name;
    char *shown; /* demangled on first use */
    GuestAddr address;
    uint64_t size;
    uint16_t section;
    uint8_t type, binding;
    bool is_thumb;
} Entry;

struct SymbolTable {
    Elf *elf;
    bool is_arm;
    Entry *entries;
    Span *sections; /* those in memory; the value is twice the index, plus one if it holds code */
    Span *marks;    /* from mapping symbols; the value is a Content */
    bool indexed;
    Span *by_address, *by_tls_offset; /* the value is an index into `entries` */
    char **plt_names;
};

static Content mark_of(const char *name)
{
    if (name[0] != '$' || !name[1] || (name[2] && name[2] != '.'))
        return CONTENT_UNKNOWN;
    static const char letters[] = "atxd";
    const char *letter = strchr(letters, name[1]);
    return letter ? (Content)(CONTENT_ARM + (letter - letters)) : CONTENT_UNKNOWN;
}

static bool is_function_type(unsigned type)
{
    return type == STT_FUNC || type == STT_GNU_IFUNC;
}

static bool is_in_code(const SymbolTable *table, GuestAddr address)
{
    const Span *section = spans_find(table->sections, address);
    return section && section->value & 1;
}

/* A symbol of a section that is never loaded, such as DWARF's, has an offset and no address. */
static bool is_in_unloaded_section(Elf *elf, const GElf_Sym *symbol)
{
    GElf_Shdr header;
    return symbol->st_shndx < SHN_LORESERVE &&
           gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &header) &&
           !(header.sh_flags & SHF_ALLOC);
}

/* The mark of .tbss or of an empty section can have the address of the code that follows it. */
static bool is_mark_of_code(const SymbolTable *table, Elf *elf, const GElf_Sym *symbol)
{
    GElf_Shdr header;
    return is_in_code(table, symbol->st_value) &&
           (symbol->st_shndx >= SHN_LORESERVE ||
            !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &header) ||
            header.sh_flags & SHF_EXECINSTR);
}

static bool read_symbols(SymbolTable *table, Elf *elf, unsigned section_type)
{
    ElfSymbols symbols;
    if (!elf || !elf_symbols_open(elf, section_type, &symbols))
        return false;
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 1; elf_symbols_get(&symbols, i, &symbol, &name); i++) {
        uint8_t type = GELF_ST_TYPE(symbol.st_info);
        if (!*name || symbol.st_shndx == SHN_UNDEF || type == STT_SECTION || type == STT_FILE ||
            is_in_unloaded_section(elf, &symbol))
            continue;
        Content mark = mark_of(name);
        if (mark) {
            if (type != STT_TLS && is_mark_of_code(table, elf, &symbol))
                arrput(table->marks, ((Span){.start = symbol.st_value, .value = mark}));
            continue;
        }
        bool is_thumb = table->is_arm && is_function_type(type) && symbol.st_value & 1;
        Entry entry = {.name = name,
                       .address = symbol.st_value - is_thumb,
                       .size = symbol.st_size,
                       .section = symbol.st_shndx,
                       .type = type,
                       .binding = GELF_ST_BIND(symbol.st_info),
                       .is_thumb = is_thumb};
        arrput(table->entries, entry);
    }
    return true;
}

SymbolTable *symbol_table_create(Elf *elf, Elf *debug)
{
    SymbolTable *table = NEW(SymbolTable);
    GElf_Ehdr file;
    table->elf = elf;
    table->is_arm = gelf_getehdr(elf, &file) && file.e_machine == EM_ARM;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_size &&
            (header.sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC) {
            Span span = {.start = header.sh_addr,
                         .end = header.sh_addr + header.sh_size,
                         .value = 2 * elf_ndxscn(section) + !!(header.sh_flags & SHF_EXECINSTR)};
            arrput(table->sections, span);
        }
    }
    spans_sort(table->sections);
    if (!read_symbols(table, elf, SHT_SYMTAB) && !read_symbols(table, debug, SHT_SYMTAB))
        read_symbols(table, elf, SHT_DYNSYM);
    return table;
}

void symbol_table_destroy(SymbolTable *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < arrlenu(table->entries); i++)
        free(table->entries[i].shown);
    for (size_t i = 0; i < arrlenu(table->plt_names); i++)
        free(table->plt_names[i]);
    arrfree(table->entries);
    arrfree(table->sections);
    arrfree(table->marks);
    arrfree(table->by_address);
    arrfree(table->by_tls_offset);
    arrfree(table->plt_names);
    free(table);
}

/* Of several names for one thing, the lowest rank is shown: `malloc`, not `__libc_malloc`. */
static uint64_t rank(const Entry *entry)
{
    uint64_t binding = entry->binding == STB_GLOBAL ? 0 : entry->binding == STB_WEAK ? 1 : 2;
    return (uint64_t)(entry->type == STT_NOTYPE) << 16 |
           min_u64(strspn(entry->name, "_"), 3) << 12 | binding << 8 | strnlen(entry->name, 255);
}

static Span span_of(const SymbolTable *table, size_t index)
{
    const Entry *entry = &table->entries[index];
    return (Span){.start = entry->address,
                  .end = entry->address + entry->size,
                  .value = rank(entry) << 32 | index};
}

/* Whether the next span is the same thing under a better name. */
static bool is_alias(const Span *spans, size_t i)
{
    return i + 1 < arrlenu(spans) && spans[i + 1].start == spans[i].start &&
           spans[i + 1].end == spans[i].end;
}

static Entry *entry_of(const SymbolTable *table, const Span *span)
{
    return span ? &table->entries[(uint32_t)span->value] : NULL;
}

/* Lets each of the sorted `points` run to the next point, the next of `stops`, or its section's
 * end. */
static void extend(const SymbolTable *table, Span *points, const Span *stops)
{
    for (size_t i = arrlenu(points); i-- > 0;) {
        Span *point = &points[i];
        point->end = spans_find(table->sections, point->start)->end;
        if (i + 1 < arrlenu(points))
            point->end =
                min_u64(point->end, point[1].start == point->start ? point[1].end : point[1].start);
        size_t next = spans_up_to(stops, point->start);
        if (next < arrlenu(stops))
            point->end = min_u64(point->end, stops[next].start);
    }
}

/* Returns the stubs' spans, to be added once the others are no longer searched. */
static Span *add_plt_entries(SymbolTable *table)
{
    Span *spans = NULL;
    PltEntry *stubs = plt_entries(table->elf);
    for (size_t i = 0; i < arrlenu(stubs); i++) {
        const Entry *ifunc = entry_of(table, spans_find(table->by_address, stubs[i].resolver));
        if (!stubs[i].name && !ifunc)
            continue;
        char *name = alloc_printf("%s@plt", stubs[i].name ? stubs[i].name : ifunc->name);
        arrput(table->plt_names, name);
        Entry entry = {.name = name,
                       .address = stubs[i].start,
                       .size = stubs[i].end - stubs[i].start,
                       .type = STT_FUNC};
        arrput(table->entries, entry);
        arrput(spans, span_of(table, arrlenu(table->entries) - 1));
    }
    arrfree(stubs);
    return spans;
}

/* Assembly often leaves out sizes and types. Such a label covers the code up to the next. */
static void add_labels(SymbolTable *table, Span **spans)
{
    Span *labels = NULL;
    for (size_t i = 0; i < arrlenu(table->entries); i++) {
        const Entry *entry = &table->entries[i];
        if (!entry->size && entry->type != STT_TLS && entry->section != SHN_ABS &&
            is_in_code(table, entry->address) && !spans_find(table->by_address, entry->address))
            arrput(labels, span_of(table, i));
    }
    spans_sort(labels);
    extend(table, labels, table->by_address);
    for (size_t i = 0; i < arrlenu(labels); i++)
        arrput(*spans, labels[i]);
    arrfree(labels);
}

static void build_index(SymbolTable *table)
{
    if (table->indexed)
        return;
    table->indexed = true;
    for (size_t i = 0; i < arrlenu(table->entries); i++) {
        const Entry *entry = &table->entries[i];
        Span **list = entry->type == STT_TLS ? &table->by_tls_offset : &table->by_address;
        if (entry->size && entry->section != SHN_ABS)
            arrput(*list, span_of(table, i));
    }
    spans_sort(table->by_tls_offset);
    spans_sort(table->by_address);
    spans_sort(table->marks);
    extend(table, table->marks, NULL);

    Span *more = add_plt_entries(table);
    add_labels(table, &more);
    for (size_t i = 0; i < arrlenu(more); i++)
        arrput(table->by_address, more[i]);
    arrfree(more);
    spans_sort(table->by_address);
}

static Symbol raw_symbol(SymbolTable *table, const Entry *entry, uint64_t size)
{
    bool is_label = entry->type == STT_NOTYPE && is_in_code(table, entry->address);
    Symbol symbol = {entry->name,
                     entry->address,
                     size,
                     is_function_type(entry->type),
                     entry->is_thumb,
                     entry->binding != STB_LOCAL};
    if (is_label) {
        build_index(table);
        const Span *mark = spans_find(table->marks, symbol.address);
        symbol.is_function = !mark || mark->value != CONTENT_DATA;
        symbol.is_thumb = mark && mark->value == CONTENT_THUMB;
    }
    return symbol;
}

static bool describe(SymbolTable *table, Entry *entry, uint64_t size, Symbol *symbol)
{
    if (!entry->shown)
        entry->shown = demangle(entry->name);
    const char *shown = entry->shown;
    *symbol = raw_symbol(table, entry, size);
    symbol->name = shown;
    return true;
}

static bool describe_span(SymbolTable *table, const Span *span, Symbol *symbol)
{
    return span && describe(table, entry_of(table, span), span->end - span->start, symbol);
}

bool symbol_table_at(SymbolTable *table, GuestAddr address, Symbol *symbol)
{
    build_index(table);
    return describe_span(table, spans_find(table->by_address, address), symbol);
}

bool symbol_table_tls_at(SymbolTable *table, uint64_t offset, Symbol *symbol)
{
    build_index(table);
    return describe_span(table, spans_find(table->by_tls_offset, offset), symbol);
}

bool tls_sections(Elf *elf, TlsLayout *layout)
{
    *layout = (TlsLayout){.zeroed_offset = UINT64_MAX, .alignment = 1};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_TLS) || !header.sh_size)
            continue;
        if (!layout->size)
            layout->image = header.sh_addr;
        layout->size = header.sh_addr + header.sh_size - layout->image;
        layout->alignment = max_u64(layout->alignment, header.sh_addralign);
        if (header.sh_type == SHT_NOBITS)
            layout->zeroed_offset = min_u64(layout->zeroed_offset, header.sh_addr - layout->image);
        else
            layout->image_size = layout->size;
    }
    layout->zeroed_offset = min_u64(layout->zeroed_offset, layout->size);
    return layout->size != 0;
}

bool symbol_table_tls_layout(SymbolTable *table, TlsLayout *layout)
{
    (void)tls_sections(table->elf, layout);
    build_index(table);
    const Span *spans = table->by_tls_offset;
    for (size_t i = 0; layout->size && i < arrlenu(spans); i++) {
        if (!is_alias(spans, i))
            describe_span(table, &spans[i], arraddnptr(layout->variables, 1));
    }
    return layout->size != 0;
}

bool symbol_table_find(SymbolTable *table, const char *name, bool demangled, Symbol *symbol)
{
    Entry *best = NULL;
    int best_score = -1;
    for (size_t i = 0; i < arrlenu(table->entries); i++) {
        Entry *entry = &table->entries[i];
        if (entry->type == STT_TLS ||
            !(demangled ? demangles_to(entry->name, name) : strcmp(entry->name, name) == 0))
            continue;
        /* A piece that the compiler split off is not where the function starts. */
        bool is_piece = strstr(entry->name, ".cold") || strstr(entry->name, ".part.");
        int score = 2 * !is_piece + (entry->binding != STB_LOCAL);
        if (score > best_score) {
            best = entry;
            best_score = score;
        }
    }
    return best && describe(table, best, best->size, symbol);
}

bool symbol_table_next_function(SymbolTable *table, GuestAddr address, Symbol *symbol)
{
    build_index(table);
    const Span *spans = table->by_address;
    for (size_t i = address ? spans_up_to(spans, address - 1) : 0; i < arrlenu(spans); i++) {
        if (is_alias(spans, i))
            continue;
        *symbol = raw_symbol(table, entry_of(table, &spans[i]), spans[i].end - spans[i].start);
        if (symbol->is_function)
            return true;
    }
    return false;
}

Content symbol_table_content(SymbolTable *table, GuestAddr address, GuestAddr *end)
{
    build_index(table);
    const Span *span = spans_find(table->marks, address);
    if (span) {
        *end = span->end;
        return (Content)span->value;
    }
    const Span *section = spans_find(table->sections, address);
    *end = section ? section->end : address + 1;
    if (!section || !(section->value & 1))
        return section ? CONTENT_DATA : CONTENT_UNKNOWN;

    const Span *lists[] = {table->marks, table->by_address};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t next = spans_up_to(lists[i], address);
        if (next < arrlenu(lists[i]))
            *end = min_u64(*end, lists[i][next].start);
    }
    span = spans_find(table->by_address, address);
    const Entry *entry = entry_of(table, span);
    if (entry)
        *end = min_u64(*end, span->end);
    if (entry && entry->type == STT_OBJECT)
        return CONTENT_DATA;
    if (!table->is_arm)
        return CONTENT_A64;
    if (!entry || !is_function_type(entry->type))
        return CONTENT_UNKNOWN;
    return entry->is_thumb ? CONTENT_THUMB : CONTENT_ARM;
}

bool symbol_table_marks_data(SymbolTable *table)
{
    return table->marks != NULL;
}

const Span *symbol_table_sections(const SymbolTable *table)
{
    return table->sections;
}

Bytes symbol_table_bytes(const SymbolTable *table, GuestAddr address)
{
    const Span *section = spans_find(table->sections, address);
    if (!section)
        return elf_bytes_at(table->elf, address);
    /* Raw, since libelf would convert tables such as .init_array to the host's byte order. */
    const Elf_Data *data = elf_rawdata(elf_getscn(table->elf, section->value / 2), NULL);
    uint64_t into = address - section->start;
    if (!data || !data->d_buf || into >= data->d_size)
        return (Bytes){0};
    return (Bytes){(const uint8_t *)data->d_buf + into, data->d_size - into};
}

const char *symbol_table_linker_name(SymbolTable *table, GuestAddr address)
{
    build_index(table);
    const Entry *entry = entry_of(table, spans_find(table->by_address, address));
    return entry ? entry->name : NULL;
}
