/* Maps addresses to source lines and inlined calls, and lines to addresses, from DWARF. */
#include "core/program/symbols/source_map.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/base/spans.h"
#include "core/program/elf/elf_open.h"
#include "core/program/symbols/demangle.h"

#include <dwarf.h>
#include <string.h>

/* Far above what compilers produce; it bounds our own recursion. */
enum {
    DEEPEST_SCOPE = 256
};

typedef struct Unit {
    Dwarf_Die die;
    bool indexed, lines_cleaned;
    Dwarf_Die *functions;
    Span *function_spans; /* the value is an index into `functions` */
} Unit;

/* What was made from a string of libdw's, by that string's address. */
typedef struct Derived {
    const void *key;
    char *value;
} Derived;

struct SourceMap {
    Bytes line_section;
    Unit *units;
    Span *unit_spans; /* from the units themselves, since .debug_aranges is often partial */
    Derived *names, *paths;
};

static bool add_ranges(Dwarf_Die *die, uint64_t value, Span **spans)
{
    size_t before = arrlenu(*spans);
    Dwarf_Addr base;
    Span span = {.value = value};
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &span.start, &span.end)) > 0;) {
        /* Linkers move code that they have discarded to 0 or 1. */
        span.start &= ~(GuestAddr)1;
        if (span.start > 0 && span.start < span.end)
            arrput(*spans, span);
    }
    return arrlenu(*spans) > before;
}

SourceMap *source_map_create(Dwarf *dwarf)
{
    SourceMap *map = NEW(SourceMap);
    map->line_section = elf_section_bytes(elf_section_named(dwarf_getelf(dwarf), ".debug_line"));
    Unit unit = {0};
    uint8_t type;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit.die, NULL) == 0;) {
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            add_ranges(&unit.die, arrlenu(map->units), &map->unit_spans))
            arrput(map->units, unit);
    }
    spans_sort(map->unit_spans);
    return map;
}

static void free_derived(Derived *derived)
{
    for (size_t i = 0; i < hmlenu(derived); i++)
        free(derived[i].value);
    hmfree(derived);
}

void source_map_destroy(SourceMap *map)
{
    if (!map)
        return;
    for (size_t i = 0; i < arrlenu(map->units); i++) {
        arrfree(map->units[i].functions);
        arrfree(map->units[i].function_spans);
    }
    arrfree(map->units);
    arrfree(map->unit_spans);
    free_derived(map->names);
    free_derived(map->paths);
    free(map);
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_SCOPE bounds it
static void index_functions(Unit *unit, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die die;
    if (depth == DEEPEST_SCOPE || dwarf_child(parent, &die) != 0)
        return;
    do {
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
            if (add_ranges(&die, arrlenu(unit->functions), &unit->function_spans))
                arrput(unit->functions, die);
            /* Lambdas and nested functions are defined inside their parents. */
            /* fall through */
        case DW_TAG_namespace:
        case DW_TAG_module:
        case DW_TAG_lexical_block:
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type:
        case DW_TAG_enumeration_type:
            index_functions(unit, &die, depth + 1);
            break;
        default:
            break;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

static bool enter_scope(Dwarf_Die *scope, GuestAddr pc)
{
    Dwarf_Die die;
    if (dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, pc) > 0) {
            *scope = die;
            return true;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

/* The function at `pc`, then each call that was inlined into it there, and each block if asked. */
static size_t scopes_at(Unit *unit, GuestAddr pc, bool with_blocks, Dwarf_Die *calls,
                        size_t capacity)
{
    if (!unit->indexed) {
        unit->indexed = true;
        Dwarf_Die split = {0};
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
        index_functions(unit, split.addr ? &split : &unit->die, 0);
        spans_sort(unit->function_spans);
    }
    const Span *span = spans_find(unit->function_spans, pc);
    if (!span)
        return 0;
    Dwarf_Die scope = calls[0] = unit->functions[span->value];
    size_t count = 1;
    while (count < capacity && enter_scope(&scope, pc)) {
        if (with_blocks || dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            calls[count++] = scope;
    }
    return count;
}

size_t source_map_scopes(SourceMap *map, GuestAddr pc, Dwarf_Die *scopes, size_t capacity)
{
    const Span *span = spans_find(map->unit_spans, pc);
    return span ? scopes_at(&map->units[span->value], pc, true, scopes, capacity) : 0;
}

static const char *function_name(SourceMap *map, Dwarf_Die *die)
{
    static const unsigned sources[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        Dwarf_Attribute attribute;
        const void *name = dwarf_formstring(dwarf_attr_integrate(die, sources[i], &attribute));
        /* In C, a linkage name is an assembler alias such as __GI_raise. */
        if (!name || (sources[i] != DW_AT_name && strncmp(name, "_Z", 2) != 0 &&
                      strncmp(name, "_R", 2) != 0))
            continue;
        if (hmgeti(map->names, name) < 0)
            hmput(map->names, name, demangle(name));
        return hmget(map->names, name);
    }
    return NULL;
}

static void set_file(SourceMap *map, Unit *unit, const char *file, SourcePlace *place)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
    place->file = place->path = file;
    if (!file || !folder || !*folder)
        return;
    size_t length = strlen(folder);
    if (strncmp(file, folder, length) == 0 && file[length] == '/') {
        place->file = file + length + 1;
    } else if (file[0] != '/') {
        const void *key = file;
        if (hmgeti(map->paths, key) < 0)
            hmput(map->paths, key, alloc_printf("%s/%s", folder, file));
        place->path = hmget(map->paths, key);
    }
}

static unsigned number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? (unsigned)value : 0;
}

/*
 * The lines of discarded code start at address 0, from where they can reach real code in a
 * position-independent file, and libdw sorts them in among its lines. So before libdw reads a
 * unit's program, they are moved far up, in our private mapping of the file.
 */
static void move_discarded_lines(const SourceMap *map, Unit *unit)
{
    uint8_t address_size;
    uint8_t offset_size;
    Dwarf_Die root;
    if (unit->lines_cleaned || !dwarf_hasattr(&unit->die, DW_AT_stmt_list) ||
        !dwarf_diecu(&unit->die, &root, &address_size, &offset_size) || address_size > 8)
        return;
    unit->lines_cleaned = true;
    Reader section = reader_of(map->line_section.data, map->line_section.size);
    read_part(&section, number_of(&unit->die, DW_AT_stmt_list) + (offset_size == 8 ? 4U : 0));
    Reader program = read_part(&section, read_unsigned(&section, offset_size));
    read_part(&program, read_unsigned(&program, 2) >= 5 ? 2 : 0);
    read_part(&program, read_unsigned(&program, offset_size));

    const uint8_t set_to_zero[3 + 8] = {0, 1 + address_size, DW_LNE_set_address};
    size_t size = 3U + address_size;
    for (uint8_t *at; reader_left(&program) &&
                      (at = memmem(program.at, reader_left(&program), set_to_zero, size));
         program.at = at + size)
        at[size - 1] = 0xe0;
}

static void set_call_site(SourceMap *map, Unit *unit, Dwarf_Die *call, SourcePlace *place)
{
    Dwarf_Files *files;
    if (dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
        set_file(map, unit, dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL),
                 place);
    place->line = number_of(call, DW_AT_call_line);
    place->column = number_of(call, DW_AT_call_column);
}

size_t source_map_locate(SourceMap *map, GuestAddr pc, SourcePlace *places, size_t capacity)
{
    const Span *span = spans_find(map->unit_spans, pc);
    if (!span)
        return 1;
    Unit *unit = &map->units[span->value];
    move_discarded_lines(map, unit);
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, pc);
    int line = 0;
    int column = 0;
    if (dwarf_lineno(row, &line) == 0 && dwarf_linecol(row, &column) == 0) {
        set_file(map, unit, dwarf_linesrc(row, NULL, NULL), places);
        places->line = (unsigned)line;
        places->column = (unsigned)column;
    }

    Dwarf_Die calls[DEEPEST_SCOPE];
    size_t depth = scopes_at(unit, pc, false, calls, DEEPEST_SCOPE);
    size_t count = min_u64(depth, capacity);
    for (size_t i = 0; i < count; i++) {
        /* Short of room, the last place is still the real function. */
        size_t level = i + 1 == count ? 0 : depth - 1 - i;
        places[i].function = function_name(map, &calls[level]);
        places[i].inlined = level > 0;
        if (level + 1 < depth)
            set_call_site(map, unit, &calls[level + 1], &places[i]);
    }
    return max_u64(count, 1);
}

Dwarf_Lines *source_map_rows(SourceMap *map, GuestAddr pc, size_t *count)
{
    const Span *span = spans_find(map->unit_spans, pc);
    Dwarf_Lines *rows;
    if (!span)
        return NULL;
    move_discarded_lines(map, &map->units[span->value]);
    return dwarf_getsrclines(&map->units[span->value].die, &rows, count) == 0 ? rows : NULL;
}

static Dwarf_Addr row_address(Dwarf_Lines *rows, size_t index)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(rows, index), &address);
    return address;
}

static bool begins_statement(Dwarf_Line *row)
{
    bool is_statement;
    bool is_end;
    return dwarf_linebeginstatement(row, &is_statement) == 0 && is_statement &&
           dwarf_lineendsequence(row, &is_end) == 0 && !is_end;
}

SourcePlace *source_map_statements(SourceMap *map, GuestAddr pc)
{
    size_t count;
    Dwarf_Lines *rows = source_map_rows(map, pc, &count);
    if (!rows)
        return NULL;
    size_t first = 0;
    for (size_t end = count; first < end;) {
        const size_t middle = (first + end) / 2;
        if (row_address(rows, middle) < pc)
            first = middle + 1;
        else
            end = middle;
    }
    SourcePlace *places = NULL;
    for (size_t i = first; i < count && row_address(rows, i) == pc; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        int line;
        int column;
        if (!begins_statement(row) || dwarf_lineno(row, &line) != 0 ||
            dwarf_linecol(row, &column) != 0)
            continue;
        arrput(places, ((SourcePlace){.line = line, .column = column}));
        set_file(map, &map->units[spans_find(map->unit_spans, pc)->value],
                 dwarf_linesrc(row, NULL, NULL), &arrlast(places));
    }
    return places;
}

bool path_ends_with(const char *path, const char *tail)
{
    size_t length = path ? strlen(path) : 0;
    size_t tail_length = strlen(tail);
    if (!path || tail_length > length || strcmp(path + length - tail_length, tail) != 0)
        return false;
    return tail_length == length || path[length - tail_length - 1] == '/';
}

static bool is_wanted_file(SourceMap *map, Unit *unit, const char *file, const char *wanted)
{
    SourcePlace place;
    set_file(map, unit, file, &place);
    return path_ends_with(place.path, strncmp(wanted, "./", 2) == 0 ? wanted + 2 : wanted);
}

static void search_unit(SourceMap *map, Unit *unit, GuestAddr bias, LineSearch *search)
{
    Dwarf_Lines *rows;
    size_t count;
    move_discarded_lines(map, unit);
    if (dwarf_getsrclines(&unit->die, &rows, &count) != 0)
        return;
    struct {
        const void *key;
    } *scopes_seen = NULL;
    const char *last_file = NULL;
    bool file_matches = false;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        const char *file = dwarf_linesrc(row, NULL, NULL);
        if (file != last_file)
            file_matches = is_wanted_file(map, unit, last_file = file, search->file);
        int line;
        Dwarf_Addr address;
        if (!file_matches || dwarf_lineno(row, &line) != 0 || (unsigned)line < search->wanted ||
            (search->found && (unsigned)line > search->found) || !begins_statement(row) ||
            dwarf_lineaddr(row, &address) != 0 || !spans_find(map->unit_spans, address))
            continue;
        if ((unsigned)line != search->found) {
            search->found = (unsigned)line;
            arrfree(search->addresses);
            hmfree(scopes_seen);
        }
        /* Rows are in address order, so this keeps the first of each copy. */
        Dwarf_Die calls[DEEPEST_SCOPE];
        size_t depth = scopes_at(unit, address, false, calls, DEEPEST_SCOPE);
        __typeof__(*scopes_seen) scope = {depth ? calls[depth - 1].addr : unit};
        if (hmgeti(scopes_seen, scope.key) < 0) {
            hmputs(scopes_seen, scope);
            arrput(search->addresses, address + bias);
        }
    }
    hmfree(scopes_seen);
}

void source_map_search(SourceMap *map, GuestAddr bias, LineSearch *search)
{
    for (size_t i = 0; i < arrlenu(map->units); i++)
        search_unit(map, &map->units[i], bias, search);
}
