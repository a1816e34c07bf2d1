/* Reads a unit's files, and checks them against its debug info. */
#include "core/debug/origin/source/units.h"

#include "core/base/containers.h"
#include "core/debug/origin/source/macros.h"
#include "core/debug/origin/source/syntax.h"
#include "core/machine/findings/backtrace.h"
#include "core/program/symbols/dwarf_entries.h"
#include "core/program/symbols/source.h"

#include <ctype.h>
#include <dwarf.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_FILES = 1024, /* of one unit */
    /* In tokens. Many questions about a statement take time in the square of its length. */
    LONGEST_STATEMENT = 2048,
    LONGEST_LINE = 8192,
};

/* An stb_ds map from a path. */
typedef struct File {
    char *key;
    Token *value;
} File;

struct SourceUnit {
    Dwarf_Die die;
    Symbols *symbols;
    bool is_c;
    char **paths; /* of its files, without links; an stb_ds array */
    Macro *macros;
    File *code; /* expanded; NULL for a file that cannot be trusted */
    struct {
        const char *key;
        Dwarf_Die value;
    } * functions;
};

static File *files; /* as they are written */
static struct {
    const void *key; /* the address of the unit's entry */
    SourceUnit *value;
} * units;

static const Token *tokens_of_file(const char *path)
{
    static size_t kept;
    if (!files)
        sh_new_arena(files);
    if (shgeti(files, path) < 0) {
        const bool is_own = !frame_is_in_toolchain(&(BacktraceFrame){.place.path = path});
        char *text = is_own ? source_text(path) : NULL;
        Token *tokens = text ? tokens_of_text(text) : NULL;
        if (kept + arrlenu(tokens) > MOST_TOKENS) {
            tokens_free(tokens);
            tokens = NULL;
        }
        kept += arrlenu(tokens);
        shput(files, path, tokens);
        free(text);
    }
    return shget(files, path);
}

bool source_is_newer(Symbols *symbols, GuestAddr pc, const char *path)
{
    GuestAddr bias;
    const Module *module = symbols_module_at(symbols, pc, &bias);
    struct stat program;
    struct stat source;
    return module && path && stat(module_path(module), &program) == 0 && stat(path, &source) == 0 &&
           (source.st_mtim.tv_sec != program.st_mtim.tv_sec
                ? source.st_mtim.tv_sec > program.st_mtim.tv_sec
                : source.st_mtim.tv_nsec > program.st_mtim.tv_nsec && program.st_mtim.tv_nsec);
}

/* To be freed. */
static char *path_in_unit(Dwarf_Die *unit, const char *file)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
    return file[0] == '/' || !folder ? alloc_string(file) : alloc_printf("%s/%s", folder, file);
}

/* Takes `path`. False if there is no such file. */
static bool add_path(char ***paths, char *path)
{
    char *real = realpath(path, NULL);
    const bool exists = real != NULL;
    free(path);
    for (size_t i = 0; real && i < arrlenu(*paths); i++) {
        if (strcmp((*paths)[i], real) == 0 || i + 1 == MOST_FILES) {
            free(real);
            return true;
        }
    }
    if (exists)
        arrput(*paths, real);
    return exists;
}

/* The debug info leaves out a header that has only macros. */
static void add_includes(char ***paths, const char *includer, Dwarf_Die *unit, Dwarf_Files *listed)
{
    const char *const *folders;
    size_t count;
    const Token *file = tokens_of_file(includer);
    if (!file || dwarf_getsrcdirs(listed, &folders, &count) != 0)
        return;
    for (const Token *token = file + TOKEN_MARGIN; token->kind; token++) {
        if (token->text[0] != '"' || !token_is(token - 1, "include") || !token_is(token - 2, "#"))
            continue;
        const char *name = token->text + 1;
        const int length = (int)strcspn(name, "\"");
        const int own = (int)(basename(includer) - includer);
        bool is_found = add_path(paths, alloc_printf("%.*s%.*s", own, includer, length, name));
        for (size_t i = 0; i < count && !is_found; i++) {
            char *relative = alloc_printf("%s/%.*s", folders[i] ?: ".", length, name);
            is_found = add_path(paths, path_in_unit(unit, relative));
            free(relative);
        }
    }
}

/* False if a file has changed since the build. */
static bool read_macros(SourceUnit *unit, GuestAddr pc)
{
    Dwarf_Files *listed;
    size_t count;
    if (dwarf_getsrcfiles(&unit->die, &listed, &count) != 0)
        return false;
    char **paths = NULL;
    for (size_t i = 0; i < count; i++)
        add_path(&paths, path_in_unit(&unit->die, dwarf_filesrc(listed, i, NULL, NULL) ?: ""));
    bool is_current = true;
    for (size_t i = 0; i < arrlenu(paths); i++) {
        const Token *file = tokens_of_file(paths[i]);
        is_current &= !file || !source_is_newer(unit->symbols, pc, paths[i]);
        if (file)
            macros_collect(&unit->macros, file);
        add_includes(&paths, paths[i], &unit->die, listed);
    }
    unit->paths = paths;
    return is_current;
}

bool source_unit_knows_function(SourceUnit *unit, const char *name)
{
    /* Looking for a name that no symbol has takes long. */
    static struct {
        char *key;
        bool value;
    } * known;
    Dwarf_Die function;
    Symbol symbol;
    if (source_unit_function(unit, name, &function))
        return true;
    if (!known)
        sh_new_arena(known);
    if (shgeti(known, name) < 0)
        shput(known, name, symbols_find(unit->symbols, name, &symbol) && symbol.is_function);
    return shget(known, name);
}

/* `#define malloc debug_malloc` was not in force if the program has only the first of the two. */
static void drop_unused_aliases(SourceUnit *unit)
{
    for (size_t i = shlenu(unit->macros); i-- > 0;) {
        const Macro macro = unit->macros[i];
        const Token *body = macro.definitions[0] + 1;
        if (arrlenu(macro.definitions) == 1 && body->kind == TOKEN_NAME && !body->starts_line &&
            body[1].starts_line && islower((unsigned char)macro.key[0]) &&
            shgeti(unit->macros, body->text) < 0 && source_unit_knows_function(unit, macro.key) &&
            !source_unit_knows_function(unit, body->text))
            (void)shdel(unit->macros, macro.key);
    }
}

static SourceUnit *read_unit(Dwarf_Die *die, Symbols *symbols, GuestAddr pc)
{
    const int language = dwarf_srclang(die);
    const char *ending = strrchr(dwarf_diename(die) ?: "", '.');
    const bool is_cpp = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
                        language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
    SourceUnit unit = {*die, symbols, .is_c = !is_cpp && ending && strcmp(ending, ".c") == 0};
    if ((!unit.is_c && !is_cpp) || !read_macros(&unit, pc))
        return NULL;
    sh_new_arena(unit.code);
    FOR_EACH_CHILD (child, die) {
        const char *name = dwarf_tag(&child) == DW_TAG_subprogram ? dwarf_diename(&child) : NULL;
        Macro *macro = name && unit.macros ? shgetp_null(unit.macros, name) : NULL;
        if (name)
            shput(unit.functions, name, child);
        if (macro)
            macro->is_uncertain = true;
    }
    drop_unused_aliases(&unit);
    return memcpy(NEW(SourceUnit), &unit, sizeof unit);
}

SourceUnit *source_unit_at(Symbols *symbols, GuestAddr pc)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, pc, &bias);
    SourceMap *sources = module ? module_sources(module) : NULL;
    Dwarf_Die function;
    Dwarf_Die die;
    if (!sources || !source_map_scopes(sources, pc - bias, &function, 1))
        return NULL;
    /* Code that was optimised at link time is in a unit that has no source. */
    Dwarf_Die origin;
    if (!dwarf_diecu(die_reference(&function, DW_AT_abstract_origin, &origin) ? &origin : &function,
                     &die, NULL, NULL))
        return NULL;
    const void *key = die.addr;
    if (hmgeti(units, key) < 0) {
        SourceUnit *unit = read_unit(&die, symbols, pc);
        hmput(units, key, unit);
    }
    return hmget(units, key);
}

bool source_unit_is_c(const SourceUnit *unit)
{
    return unit->is_c;
}

static const Token *token_in(const Token *code, unsigned line, unsigned column)
{
    if (!code)
        return NULL;
    const Token *first = code + TOKEN_MARGIN;
    for (const Token *end = code + arrlenu(code) - TOKEN_MARGIN; first < end;) {
        const Token *middle = first + (end - first) / 2;
        if (middle->line < line || (middle->line == line && middle->column < column))
            first = middle + 1;
        else
            end = middle;
    }
    return first->kind && first->line == line && (!column || first->column == column) ? first
                                                                                      : NULL;
}

static const Token *declaration_in(const Token *code, Dwarf_Die *die)
{
    const unsigned line = die_number(die, DW_AT_decl_line, 0);
    const unsigned column = die_number(die, DW_AT_decl_column, 0);
    const char *name = dwarf_diename(die);
    for (const Token *token = name ? token_in(code, line, column) : NULL;
         token && token->line == line && (!column || token->column == column); token++) {
        if (token_is(token, name))
            return token;
    }
    return NULL;
}

/* NULL if it has none. It is to be freed. */
static char *path_of_declaration(SourceUnit *unit, Dwarf_Die *die)
{
    /* libdw takes Clang's file 0 for no file. */
    const char *file =
        die_number(die, DW_AT_decl_file, 1) ? dwarf_decl_file(die) : dwarf_diename(&unit->die);
    return file ? path_in_unit(&unit->die, file) : NULL;
}

static bool is_outside_functions(const Token *token)
{
    const Token *open = token->parent;
    return !open || (token_is(open, "{") && (token_is(open - 1, "namespace") ||
                                             token_is_any(open - 2, "namespace extern ::")));
}

/* The expanded code lacks one branch of an `#if`, and a template's column is that of its type. */
static bool is_on_its_line(const Token *file, Dwarf_Die *die)
{
    const unsigned line = die_number(die, DW_AT_decl_line, 0);
    const Token *token = token_in(file, line, die_number(die, DW_AT_decl_column, 0));
    while (token && token->line == line && !token_is(token, dwarf_diename(die)))
        token++;
    return token && token->line == line;
}

/* A file's time proves little once it has been copied. Its functions must be where they were. */
static bool has_moved_functions(SourceUnit *unit, const char *path, const Token *file,
                                const Token *code)
{
    bool has_moved = false;
    FOR_EACH_CHILD (die, &unit->die) {
        const char *name = dwarf_tag(&die) == DW_TAG_subprogram ? dwarf_diename(&die) : NULL;
        if (has_moved || !name || strpbrk(name, "<~ (") ||
            strncmp(name, "operator", strlen("operator")) == 0 ||
            dwarf_hasattr_integrate(&die, DW_AT_artificial) ||
            dwarf_hasattr(&die, DW_AT_declaration) || declaration_in(code, &die) ||
            is_on_its_line(file, &die))
            continue;
        /* A macro that is not expanded may have made it, or given it another name. */
        const Token *token = token_in(code, die_number(&die, DW_AT_decl_line, 0),
                                      die_number(&die, DW_AT_decl_column, 0));
        char *own = path_of_declaration(unit, &die);
        has_moved = own && strcmp(own, path) == 0 &&
                    !(token && (token->kind == TOKEN_UNKNOWN ||
                                (token->kind == TOKEN_NAME && token_is_any(token + 1, "( ::") &&
                                 !token_is_any(token, "if for while switch return") &&
                                 is_outside_functions(token))));
        free(own);
    }
    return has_moved;
}

/* Tables that are static, or outside functions, have no code, so they may be of any length. */
static bool has_huge_statement(const Token *code)
{
    const Token *statement = code + TOKEN_MARGIN;
    const Token *line = statement;
    for (const Token *token = statement; token->kind; token++) {
        const bool opens_table =
            token_is(token, "{") && token_is(token - 1, "=") &&
            (!token_function_body(token).first || token_is(clause_around(token).first, "static"));
        if (opens_table)
            line = token = token->partner;
        if (opens_table || token_is(token, ";") ||
            (token_is(token, "{") && token_is(token - 1, ")")) || !token->parent)
            statement = token;
        line = token->line == line->line ? line : token;
        if ((token - statement > LONGEST_STATEMENT || token - line > LONGEST_LINE) &&
            token_function_body(token).first)
            return true;
    }
    return false;
}

static const Token *code_of(SourceUnit *unit, const char *path)
{
    if (shgeti(unit->code, path) < 0) {
        char *real = realpath(path, NULL);
        const Token *file = NULL;
        for (size_t i = 0; real && i < arrlenu(unit->paths); i++)
            file = strcmp(unit->paths[i], real) == 0 ? tokens_of_file(real) : file;
        Token *code = file ? macros_expand(unit->macros, file) : NULL;
        if (code && (has_huge_statement(code) || has_moved_functions(unit, path, file, code)))
            arrfree(code);
        shput(unit->code, path, code);
        free(real);
    }
    return shget(unit->code, path);
}

const Token *source_unit_token(SourceUnit *unit, const char *path, unsigned line, unsigned column)
{
    return path ? token_in(code_of(unit, path), line, column) : NULL;
}

const Token *source_unit_declaration(SourceUnit *unit, Dwarf_Die *die)
{
    char *path = path_of_declaration(unit, die);
    const Token *token = path ? declaration_in(code_of(unit, path), die) : NULL;
    free(path);
    return token;
}

bool source_unit_function(SourceUnit *unit, const char *name, Dwarf_Die *function)
{
    const ptrdiff_t index = unit->functions ? shgeti(unit->functions, name) : -1;
    if (index >= 0)
        *function = unit->functions[index].value;
    return index >= 0;
}
