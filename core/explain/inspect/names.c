/* Looks names up among a frame's locals and in an index of each file's globals. */
#include "core/explain/inspect/names.h"

#include "core/base/containers.h"
#include "core/explain/inspect/error_number.h"
#include "core/explain/inspect/location.h"
#include "core/explain/inspect/thread_block.h"
#include "core/program/symbols/demangle.h"
#include "core/program/symbols/module.h"

#include <dwarf.h>
#include <string.h>

enum {
    NAME_FUNCTION = 'f'
};

typedef struct Definition {
    Dwarf_Die die;
    Dwarf_Die enumeration; /* of an enumerator */
} Definition;

/* The key is a NameKind and then the name. */
typedef struct Name {
    char *key;
    Definition *value; /* an stb_ds array */
} Name;

typedef struct StaticVariable {
    GuestAddr key; /* its address in the file */
    Dwarf_Die value;
} StaticVariable;

struct NameIndex {
    struct {
        const void *key; /* a Dwarf */
        Name *value;
    } * files;
    struct {
        const void *key;
        StaticVariable *value;
    } * statics;
};

NameIndex *name_index_create(void)
{
    return NEW(NameIndex);
}

void name_index_destroy(NameIndex *index)
{
    for (size_t i = 0; i < hmlenu(index->files); i++) {
        Name *names = index->files[i].value;
        for (size_t j = 0; j < shlenu(names); j++)
            arrfree(names[j].value);
        shfree(names);
    }
    hmfree(index->files);
    for (size_t i = 0; i < hmlenu(index->statics); i++)
        hmfree(index->statics[i].value);
    hmfree(index->statics);
    free(index);
}

static void define(Name **names, int kind, const char *prefix, const char *name, Definition found)
{
    char *key = alloc_printf("%c%s%s", kind, prefix, name);
    if (shgeti(*names, key) < 0)
        shput(*names, key, NULL);
    Name *entry = shgetp(*names, key);
    /* Every unit repeats the types of its headers. */
    if (!entry->value || arrlast(entry->value).die.cu != found.die.cu)
        arrput(entry->value, found);
    free(key);
}

static int kind_of(Dwarf_Die *die)
{
    switch (dwarf_tag(die)) {
    case DW_TAG_variable:
    case DW_TAG_enumerator:
        return dwarf_hasattr(die, DW_AT_declaration) && !dwarf_hasattr(die, DW_AT_const_value)
                   ? 0
                   : NAME_OBJECT;
    case DW_TAG_typedef:
    case DW_TAG_base_type:
        return NAME_TYPEDEF;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return dwarf_hasattr(die, DW_AT_declaration) ? 0 : NAME_TAG;
    case DW_TAG_subprogram:
        return dwarf_hasattr(die, DW_AT_declaration) ? 0 : NAME_FUNCTION;
    default:
        return 0;
    }
}

/* A C++ variable is declared in its namespace or class, and defined outside. */
static char *qualified_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    return name && dwarf_hasattr(die, DW_AT_specification) ? demangle(name) : NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_NESTING bounds it
static void index_children(Name **names, Dwarf_Die *parent, const char *prefix, unsigned depth)
{
    FOR_EACH_CHILD (die, parent) {
        int tag = dwarf_tag(&die);
        int kind = kind_of(&die);
        const char *name = dwarf_diename(&die);
        if (kind && name) {
            Definition found = {die, tag == DW_TAG_enumerator ? *parent : (Dwarf_Die){0}};
            char *qualified = kind == NAME_OBJECT ? qualified_name(&die) : NULL;
            define(names, kind, "", name, found);
            define(names, kind, qualified ? "" : prefix, qualified ? qualified : name, found);
            free(qualified);
        }
        if ((tag == DW_TAG_namespace || tag == DW_TAG_enumeration_type) &&
            depth < DEEPEST_NESTING) {
            char *inner = name ? alloc_printf("%s%s::", prefix, name) : alloc_string(prefix);
            index_children(names, &die, inner, depth + 1);
            free(inner);
        }
    }
}

static Name *names_of(NameIndex *index, Module *module)
{
    Dwarf *dwarf = module ? module_dwarf(module) : NULL;
    const void *key = dwarf;
    if (hmgeti(index->files, key) < 0) {
        Name *names = NULL;
        sh_new_arena(names);
        Dwarf_Die unit;
        for (Dwarf_CU *cu = NULL; next_unit(dwarf, &cu, &unit);)
            index_children(&names, &unit, "", 0);
        hmput(index->files, key, names);
    }
    return hmget(index->files, key);
}

/* The frame's own file, then each in the order of loading. False after the last. */
static bool file_to_search(Scope *scope, size_t turn, Name **names, GuestAddr *bias)
{
    Symbols *symbols = scope->machine->symbols;
    GuestAddr address = frame_address(&scope->frame);
    if (turn && !symbols_module_address(symbols, turn - 1, &address))
        return false;
    *names = names_of(scope->names, symbols_module_at(symbols, address, bias));
    return true;
}

static const Definition *find_definition(Scope *scope, NameKind kind, const char *name,
                                         GuestAddr *bias)
{
    const char *key = scope_printf(scope, "%c%s", kind, name);
    Name *names;
    for (size_t turn = 0; file_to_search(scope, turn, &names, bias); turn++) {
        Definition *all = shget(names, key);
        if (!all)
            continue;
        Blocks blocks;
        blocks_of_frame(scope->machine, &scope->frame, &blocks);
        Definition *best = all;
        for (size_t i = 0; i < arrlenu(all); i++) {
            if (blocks.count && all[i].die.cu == blocks.dies[0].cu)
                return &all[i];
            if (!dwarf_hasattr_integrate(&best->die, DW_AT_external) &&
                dwarf_hasattr_integrate(&all[i].die, DW_AT_external))
                best = &all[i];
        }
        return best;
    }
    return NULL;
}

bool names_find_global(Scope *scope, NameKind kind, const char *name, Entry *entry)
{
    const Definition *found = find_definition(scope, kind, name, &entry->bias);
    if (found)
        entry->die = found->die;
    return found != NULL;
}

static void index_static(void *context, Dwarf_Die *variable)
{
    StaticVariable **statics = context;
    GuestAddr address;
    if (die_static_address(variable, &address))
        hmput(*statics, address, *variable);
}

bool names_find_static_at(Scope *scope, GuestAddr address, Entry *entry)
{
    Module *module = symbols_module_at(scope->machine->symbols, address, &entry->bias);
    Dwarf *dwarf = module ? module_dwarf(module) : NULL;
    const void *key = dwarf;
    if (hmgeti(scope->names->statics, key) < 0) {
        StaticVariable *statics = NULL;
        Dwarf_Die unit;
        for (Dwarf_CU *cu = NULL; next_unit(dwarf, &cu, &unit);)
            die_visit_variables(&unit, index_static, &statics);
        hmput(scope->names->statics, key, statics);
    }
    StaticVariable *statics = hmget(scope->names->statics, key);
    const StaticVariable *found = statics ? hmgetp_null(statics, address - entry->bias) : NULL;
    if (found)
        entry->die = found->value;
    return found != NULL;
}

static void add_variables(Entry **entries, Dwarf_Die *block, GuestAddr bias, size_t first)
{
    size_t own = arrlenu(*entries);
    FOR_EACH_CHILD (die, block) {
        int tag = dwarf_tag(&die);
        const char *name = dwarf_diename(&die);
        bool wanted = (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) && name &&
                      !dwarf_hasattr(&die, DW_AT_declaration);
        for (size_t i = first; wanted && i < own; i++)
            wanted = strcmp(dwarf_diename(&(*entries)[i].die), name) != 0;
        if (wanted)
            arrput(*entries, ((Entry){die, bias}));
    }
}

/* From the innermost block out; an stb_ds array. */
static Entry *locals_of(Scope *scope)
{
    Entry *entries = NULL;
    if (scope->locals) {
        ARRAY_ASSIGN(entries, scope->locals);
        return entries;
    }
    Blocks blocks;
    blocks_of_frame(scope->machine, &scope->frame, &blocks);
    unsigned level = 0;
    for (size_t i = blocks.count; i-- > 0 && level <= scope->frame.level;) {
        Dwarf_Die *block = &blocks.dies[i];
        Dwarf_Die origin;
        size_t first = arrlenu(entries);
        if (level == scope->frame.level) {
            add_variables(&entries, block, blocks.bias, first);
            /* Statics, and variables that no copy kept, are listed only there. */
            if (die_reference(block, DW_AT_abstract_origin, &origin))
                add_variables(&entries, &origin, blocks.bias, first);
        }
        level += dwarf_tag(block) != DW_TAG_lexical_block;
    }
    return entries;
}

void names_visit_locals(Scope *scope, bool parameters, MemberVisitor *visit, void *context)
{
    Entry *locals = locals_of(scope);
    for (size_t i = 0; i < arrlenu(locals); i++) {
        if ((dwarf_tag(&locals[i].die) == DW_TAG_formal_parameter) != parameters)
            continue;
        Value value = location_value(scope, &locals[i]);
        if (!visit(context, dwarf_diename(&locals[i].die), &value))
            break;
    }
    arrfree(locals);
}

static bool find_local(Scope *scope, const char *name, Value *value)
{
    Entry *locals = locals_of(scope);
    size_t i = 0;
    while (i < arrlenu(locals) && strcmp(dwarf_diename(&locals[i].die), name) != 0)
        i++;
    bool found = i < arrlenu(locals);
    if (found)
        *value = location_value(scope, &locals[i]);
    arrfree(locals);
    return found;
}

static bool find_in_this(Scope *scope, const char *name, Value *value)
{
    Value self;
    if (!find_local(scope, "this", &self))
        return false;
    self = value_is_kept(&self) ? value_follow(scope, self)
                                : (Value){.type = type_target(scope, self.type)};
    return value_member(scope, &self, name, value);
}

static bool find_thread_local(Scope *scope, const char *name, Symbol *symbol)
{
    bool found = false;
    ThreadBlock *blocks = scope->thread ? thread_blocks(scope->machine, scope->thread) : NULL;
    for (size_t i = 0; !found && i < arrlenu(blocks); i++) {
        TlsLayout layout;
        if (!symbols_tls_layout(scope->machine->symbols, blocks[i].module, &layout))
            continue;
        for (size_t j = 0; !found && j < arrlenu(layout.variables); j++) {
            *symbol = layout.variables[j];
            symbol->address += blocks[i].address;
            found = strcmp(symbol->name, name) == 0;
        }
        arrfree(layout.variables);
    }
    arrfree(blocks);
    return found;
}

/* Without debug info, only the size hints at a type. */
static bool find_symbol(Scope *scope, const char *name, Value *value)
{
    Symbol symbol;
    if (!find_thread_local(scope, name, &symbol) &&
        !symbols_find(scope->machine->symbols, name, &symbol))
        return false;
    *value = value_at(symbol.is_function ? &type_function : type_of_size(scope, symbol.size),
                      symbol.address);
    return true;
}

bool names_find_value(Scope *scope, const char *name, Value *value)
{
    if (find_local(scope, name, value) || find_in_this(scope, name, value))
        return true;
    GuestAddr address;
    if (strcmp(name, "errno") == 0 && scope->thread &&
        errno_address(scope->machine, scope->thread, &address)) {
        *value = value_at(type_integer(sizeof(int32_t), true), address);
        return true;
    }
    Entry entry;
    const Definition *found = find_definition(scope, NAME_OBJECT, name, &entry.bias);
    if (!found)
        return find_symbol(scope, name, value);
    entry.die = found->die;
    Dwarf_Die enumeration = found->enumeration;
    *value = enumeration.addr ? value_of_integer(scope, type_from_die(scope, &enumeration),
                                                 die_number(&entry.die, DW_AT_const_value, 0))
                              : location_value(scope, &entry);
    /* On AArch64, GCC gives a thread-local variable no location. */
    Symbol copy;
    if (!value->in_memory && !value->bytes && find_thread_local(scope, name, &copy))
        *value = value_at(value->type, copy.address);
    /* A library's variable is copied into a program that uses it, and the original left unused. */
    if (value->in_memory && dwarf_hasattr_integrate(&entry.die, DW_AT_external) &&
        symbols_at(scope->machine->symbols, value->address, &copy) &&
        symbols_find(scope->machine->symbols, copy.name, &copy))
        value->address = copy.address;
    return true;
}

void names_list(Scope *scope, void (*offer)(void *context, const char *name), void *context)
{
    Entry *locals = locals_of(scope);
    for (size_t i = 0; i < arrlenu(locals); i++)
        offer(context, dwarf_diename(&locals[i].die));
    arrfree(locals);
    Name *names;
    GuestAddr bias;
    for (size_t turn = 1; file_to_search(scope, turn, &names, &bias); turn++) {
        for (size_t i = 0; i < shlenu(names); i++) {
            if (names[i].key[0] == NAME_OBJECT || names[i].key[0] == NAME_FUNCTION)
                offer(context, names[i].key + 1);
        }
    }
}
