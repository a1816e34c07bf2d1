/*
 * Walks a file's line tables beside its code.
 *
 * A line can have several copies, since it may be inlined or belong to a template. Each copy counts
 * as often as the most frequent of its statements and branches, and the copies are added up. For
 * unoptimised code that gives what gcov counts: how often the line was entered, or looped within
 * itself.
 */
#include "core/tools/coverage/sites.h"

#include "core/base/containers.h"
#include "core/machine/findings/backtrace.h"
#include "core/program/code/effect.h"

#include <dwarf.h>
#include <string.h>
#include <unistd.h>

enum {
    DEEPEST_SCOPE = 256
};

/* One copy of one source line. */
typedef struct LineCopy {
    struct {
        const void *scope; /* the function, or the inlined call */
        const char *path;
        uint64_t line;
    } key;
    unsigned branches;
    bool has_statement;
} LineCopy;

typedef struct Statement {
    GuestAddr address;
    size_t copy;
    bool is_conditional; /* it starts with an instruction that a condition can skip */
} Statement;

typedef struct Branch {
    GuestAddr address;
    size_t copy;
    unsigned index;
} Branch;

/* A function, or one inlined call of it. */
typedef struct Function {
    const void *key;
    const char *path, *name; /* the path is NULL if it is left out */
    unsigned line;
    GuestAddr entry;
    GuestAddr *loops; /* its own jumps to its entry, which are no calls */
} Function;

struct Sites {
    struct {
        char *key;
    } * paths;
    LineCopy *copies; /* these two are stb_ds maps, and the others arrays */
    Function *functions;
    Statement *statements;
    Branch *branches;
};

typedef struct Walk {
    Sites *sites;
    Module *module;
    bool needs_source;
    const char *folder; /* where the unit was compiled */
    struct {
        const void *key;
        const char *value;
    } * paths;        /* by libdw's string */
    unsigned it_left; /* how many more instructions the latest IT covers */
} Walk;

/* Without `.` and `..`, so that a header has one name however it was included. */
static void tidy_path(char *path)
{
    char *out = path;
    for (char *rest = path + 1, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0) {
            while (out > path && *--out != '/')
                ;
        } else if (*part && strcmp(part, ".") != 0) {
            size_t length = strlen(part);
            *out++ = '/';
            out = (char *)memmove(out, part, length) + length;
        }
    }
    *out = '\0';
}

/* NULL for a file that is left out. */
static const char *path_of(Walk *walk, const char *file)
{
    const void *key = file;
    if (!file || hmgeti(walk->paths, key) >= 0)
        return file ? hmget(walk->paths, key) : NULL;
    bool joins = file[0] != '/' && walk->folder && walk->folder[0] == '/';
    char *path = joins ? alloc_printf("%s/%s", walk->folder, file) : alloc_string(file);
    if (path[0] == '/')
        tidy_path(path);
    const char *kept = NULL;
    if (!frame_is_in_toolchain(&(BacktraceFrame){.place.path = path}) &&
        (!walk->needs_source || access(path, F_OK) == 0)) {
        if (shgeti(walk->sites->paths, path) < 0)
            shputs(walk->sites->paths, (__typeof__(*walk->sites->paths)){path});
        kept = shgetp(walk->sites->paths, path)->key;
    }
    free(path);
    hmput(walk->paths, key, kept);
    return kept;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* Its name is the linker's, as with gcov: genhtml can demangle it, and overloads stay apart. */
static Function *function_of(Walk *walk, Dwarf_Die *die)
{
    const void *key = die->addr;
    if (hmgeti(walk->sites->functions, key) < 0) {
        Function function = {key,
                             .name = text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_name)};
        Dwarf_Addr base, end;
        int line = 0;
        if (dwarf_entrypc(die, &function.entry) != 0)
            (void)dwarf_ranges(die, 0, &base, &function.entry, &end);
        function.entry &= ~(GuestAddr)1;
        if (function.name && dwarf_decl_line(die, &line) == 0 && line > 0)
            function.path = path_of(walk, dwarf_decl_file(die));
        function.line = (unsigned)line;
        hmputs(walk->sites->functions, function);
    }
    return hmgetp(walk->sites->functions, key);
}

static size_t copy_of(Sites *sites, const void *scope, const char *path, unsigned line)
{
    LineCopy copy = {.key = {scope, path, line}};
    if (hmgeti(sites->copies, copy.key) < 0)
        hmputs(sites->copies, copy);
    return (size_t)hmgeti(sites->copies, copy.key);
}

/*
 * An optimiser can put a caller's line at an address inside an inlined call. So of the functions
 * open at the address, a line belongs to the one that starts nearest above it.
 */
static const void *scope_of_line(Walk *walk, Dwarf_Die *scopes, size_t depth, const char *path,
                                 unsigned line)
{
    const void *best = depth ? scopes[0].addr : NULL;
    unsigned best_line = 0;
    for (size_t i = 0; i < depth; i++) {
        if (dwarf_tag(&scopes[i]) == DW_TAG_lexical_block)
            continue;
        const Function *function = function_of(walk, &scopes[i]);
        if (function->path == path && function->line <= line && function->line >= best_line) {
            best = function->key;
            best_line = function->line;
        }
    }
    return best;
}

/* False where there is data, such as a literal pool. `*next` is where to look after this. */
static bool effect_at(const Walk *walk, GuestAddr address, Effect *effect, GuestAddr *next)
{
    static const InstructionSet sets[] = {
        [CONTENT_ARM] = ISA_ARM, [CONTENT_THUMB] = ISA_THUMB, [CONTENT_A64] = ISA_A64};
    SymbolTable *table = module_symbols(walk->module);
    Content content = symbol_table_content(table, address, next);
    Bytes bytes = symbol_table_bytes(table, address);
    Instruction instruction;
    if (content == CONTENT_UNKNOWN || content == CONTENT_DATA ||
        !instruction_from_bytes(sets[content], address, bytes.data, bytes.size, &instruction))
        return false;
    *effect = instruction_effect(&instruction);
    effect->conditional |=
        walk->it_left > 0 || (instruction.isa == ISA_ARM && instruction.encoding >> 28 < 14);
    *next = address + instruction.size;
    return true;
}

/* In Thumb code, a statement that is wholly conditional starts with the IT that makes it so. */
static void add_statement(Walk *walk, GuestAddr address, size_t copy)
{
    Effect effect = {0};
    GuestAddr next = address;
    if (effect_at(walk, address, &effect, &next) && effect.it_length) {
        address = next;
        (void)effect_at(walk, address, &effect, &next);
        effect.conditional = true;
    }
    bool is_conditional = effect.conditional && effect.control == CONTROL_NEXT;
    arrput(walk->sites->statements, ((Statement){address, copy, is_conditional}));
    walk->sites->copies[copy].has_statement = true;
}

/* `outermost` is NULL for code outside any function. */
static void add_branches(Walk *walk, GuestAddr address, GuestAddr end, size_t copy,
                         Function *outermost)
{
    for (GuestAddr next; address < end; address = max_u64(next, address + 2)) {
        Effect effect;
        if (!effect_at(walk, address, &effect, &next))
            continue;
        walk->it_left = effect.it_length ?: walk->it_left - (walk->it_left > 0);
        if (effect.control != CONTROL_NEXT && effect.conditional)
            arrput(walk->sites->branches,
                   ((Branch){address, copy, walk->sites->copies[copy].branches++}));
        if (effect.control == CONTROL_JUMP && outermost &&
            (effect.target & ~(GuestAddr)1) == outermost->entry)
            arrput(outermost->loops, address);
    }
}

static void add_row(Walk *walk, Dwarf_Line *row, GuestAddr address, GuestAddr end)
{
    int line = 0;
    bool is_statement = false;
    (void)dwarf_lineno(row, &line);
    (void)dwarf_linebeginstatement(row, &is_statement);
    const char *path = line > 0 ? path_of(walk, dwarf_linesrc(row, NULL, NULL)) : NULL;
    if (!path) {
        walk->it_left = 0;
        return;
    }
    Dwarf_Die scopes[DEEPEST_SCOPE];
    size_t depth = source_map_scopes(module_sources(walk->module), address, scopes, DEEPEST_SCOPE);
    const void *scope = scope_of_line(walk, scopes, depth, path, (unsigned)line);
    size_t copy = copy_of(walk->sites, scope, path, (unsigned)line);
    if (is_statement)
        add_statement(walk, address, copy);
    add_branches(walk, address, end, copy, depth ? function_of(walk, scopes) : NULL);
}

static void add_unit(Walk *walk, Dwarf_Die *unit)
{
    SourceMap *sources = module_sources(walk->module);
    walk->folder = text_of(unit, DW_AT_comp_dir);
    /* Linkers move code that they have discarded to 0 or 1. */
    Dwarf_Addr base, start = 0, end;
    for (ptrdiff_t at = 0; start < 2 && (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;)
        ;
    size_t count = 0;
    Dwarf_Lines *rows = source_map_rows(sources, start & ~(GuestAddr)1, &count);
    for (size_t i = 0; rows && i + 1 < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        bool is_end = true;
        size_t ignored;
        if (dwarf_lineendsequence(row, &is_end) == 0 && !is_end &&
            dwarf_lineaddr(row, &start) == 0 &&
            dwarf_lineaddr(dwarf_onesrcline(rows, i + 1), &end) == 0 &&
            source_map_rows(sources, start, &ignored) == rows)
            add_row(walk, row, start, end);
    }
}

Sites *sites_find(Module *module, bool needs_source)
{
    Walk walk = {NEW(Sites), .module = module, .needs_source = needs_source};
    sh_new_arena(walk.sites->paths);
    Dwarf *dwarf = module_dwarf(module);
    Dwarf_Die unit;
    uint8_t type;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit, NULL) == 0;) {
        if (type == DW_UT_compile || type == DW_UT_skeleton)
            add_unit(&walk, &unit);
    }
    hmfree(walk.paths);
    /* The line that names a function has no code of its own, but people expect it to count. */
    for (size_t i = 0; i < hmlenu(walk.sites->functions); i++) {
        const Function *function = &walk.sites->functions[i];
        if (function->path) {
            size_t copy = copy_of(walk.sites, function->key, function->path, function->line);
            walk.sites->copies[copy].has_statement = true;
        }
    }
    return walk.sites;
}

bool sites_have_lines(const Sites *sites)
{
    return arrlenu(sites->statements) > 0;
}

void sites_free(Sites *sites)
{
    if (!sites)
        return;
    for (size_t i = 0; i < hmlenu(sites->functions); i++)
        arrfree(sites->functions[i].loops);
    shfree(sites->paths);
    hmfree(sites->copies);
    hmfree(sites->functions);
    arrfree(sites->statements);
    arrfree(sites->branches);
    free(sites);
}

static uint64_t calls_of(const Function *function, CountChunk *counts)
{
    uint64_t calls = counts_read(counts, function->entry).executed;
    for (size_t i = 0; i < arrlenu(function->loops); i++)
        calls -= min_u64(calls, counts_read(counts, function->loops[i]).taken);
    return calls;
}

void sites_add_up(const Sites *sites, CountChunk *counts, SourceCounts **all)
{
    LineCopy *copies = sites->copies;
    uint64_t *most = alloc_zeroed(hmlenu(copies) + 1, sizeof *most);
    for (size_t i = 0; i < hmlenu(sites->functions); i++) {
        const Function *function = &sites->functions[i];
        if (!function->path)
            continue;
        LineCopy named = {.key = {function->key, function->path, function->line}};
        uint64_t calls = most[hmgeti(copies, named.key)] = calls_of(function, counts);
        lcov_add_function(all, function->path, function->line, function->name, calls);
    }
    for (size_t i = 0; i < arrlenu(sites->statements); i++) {
        const Statement *statement = &sites->statements[i];
        InstructionCounts ran = counts_read(counts, statement->address);
        most[statement->copy] =
            max_u64(most[statement->copy], statement->is_conditional ? ran.taken : ran.executed);
    }
    for (size_t i = 0; i < arrlenu(sites->branches); i++) {
        const Branch *branch = &sites->branches[i];
        const LineCopy *copy = &copies[branch->copy];
        InstructionCounts ran = counts_read(counts, branch->address);
        if (!copy->has_statement)
            continue;
        most[branch->copy] = max_u64(most[branch->copy], ran.executed);
        lcov_add_branch(all, copy->key.path, (unsigned)copy->key.line, branch->index,
                        ran.executed - ran.taken, ran.taken);
    }
    for (size_t i = 0; i < hmlenu(copies); i++) {
        if (copies[i].has_statement)
            lcov_add_line(all, copies[i].key.path, (unsigned)copies[i].key.line, most[i]);
    }
    free(most);
}
