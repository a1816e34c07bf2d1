/* Goes from a variable to its part at an address, and from there to an object. */
#include "core/debug/origin/slice/named_values.h"

#include "core/debug/origin/slice/source_text.h"
#include "core/explain/inspect/location.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

typedef struct MemberSearch {
    GuestAddr address;
    unsigned size;    /* of the access */
    const char *line; /* if it is not NULL, only members that it names are counted */
    Named member;
    unsigned found; /* more than one in a union */
    bool is_exact;  /* only members that are the access's very bytes are counted */
} MemberSearch;

static bool find_member(void *context, const char *name, const Value *member)
{
    MemberSearch *search = context;
    if (value_holds(member, search->address) &&
        (!search->line || (name && line_has(search->line, name, MENTION_MEMBER))) &&
        (!search->is_exact || !type_is_scalar(member->type) ||
         member->type->size == search->size)) {
        search->member = search->found ? search->member : (Named){name, .value = *member};
        search->found++;
    }
    return true;
}

static bool is_union(const Type *type)
{
    Dwarf_Die die = type->die;
    return die.addr && dwarf_tag(&die) == DW_TAG_union_type;
}

/* Which member of a union the program meant is known only if the size of the access tells, or the
 * line. */
static MemberSearch member_at(Scope *scope, const Value *whole, GuestAddr address, unsigned size,
                              const char *line)
{
    MemberSearch search = {address, size, .is_exact = is_union(whole->type)};
    value_visit_members(scope, whole, find_member, &search);
    if (search.is_exact && line) {
        MemberSearch named = {address, size, line, .is_exact = true};
        value_visit_members(scope, whole, find_member, &named);
        search = named.found ? named : search;
    }
    search.found = search.is_exact ? search.found == 1 : search.found;
    return search;
}

const char *name_as_operand(Scope *scope, const char *name)
{
    return name[0] == '*' ? scope_printf(scope, "(%s)", name) : name;
}

Named named_part_at(Scope *scope, Named whole, bool is_pointer, GuestAddr address, unsigned size,
                    bool stops_at_array, const char *line)
{
    for (unsigned depth = 0; depth < DEEPEST_NESTING; depth++) {
        const Type *type = whole.value.type;
        const MemberSearch search = member_at(scope, &whole.value, address, size, line);
        whole.may_be_punned |=
            is_union(type) || (type->kind == TYPE_ARRAY && type_is_integral(type->target));
        /* A library's private members mean nothing to the programmer. */
        if (search.found && search.member.name && strncmp(search.member.name, "_M_", 3) == 0)
            break;
        if (search.found && search.member.name) {
            whole.name = scope_printf(scope, "%s%s%s", name_as_operand(scope, whole.name),
                                      is_pointer ? "->" : ".", search.member.name);
            is_pointer = false;
        }
        if (search.found) {
            whole.value = search.member.value;
            continue;
        }
        if (type->kind != TYPE_ARRAY || !type->target->size ||
            (stops_at_array && type_is_scalar(type->target)))
            break;
        const uint64_t index = (address - whole.value.address) / type->target->size;
        whole.name = scope_printf(scope, is_pointer ? "(*%s)[%" PRIu64 "]" : "%s[%" PRIu64 "]",
                                  whole.name, index);
        whole.value = value_part(scope, &whole.value, type->target, index * type->target->size);
        is_pointer = false;
    }
    if (is_pointer)
        whole.name = scope_printf(scope, "*%s", whole.name);
    return whole;
}

const GuestThread *thread_with_stack_at(Machine *machine, GuestAddr address)
{
    for (size_t i = 0; i < arrlenu(machine->threads); i++) {
        const Stack *stack = machine_thread_stack(machine, machine->threads[i]);
        if (stack && stack_spec(stack)->top - address - 1 < stack_high_water(stack))
            return machine->threads[i];
    }
    return NULL;
}

bool named_global_at(Scope *scope, GuestAddr address, Named *global)
{
    Symbol symbol;
    if (!symbols_at(scope->machine->symbols, address, &symbol) || symbol.is_function ||
        !symbol.size)
        return false;
    *global =
        (Named){.name = scope_printf(scope, "%.*s", (int)strcspn(symbol.name, ".@"), symbol.name)};
    const bool is_named = global->name[0] && names_find_value(scope, global->name, &global->value);
    const bool is_other = !is_named || global->value.address != symbol.address;
    scope->failed = false;
    Entry entry;
    if (is_other && names_find_static_at(scope, symbol.address, &entry) &&
        dwarf_diename(&entry.die)) {
        global->name = dwarf_diename(&entry.die);
        global->value = location_value(scope, &entry);
    } else if (is_other) {
        global->value = (Value){0};
    }
    if (!global->value.in_memory || global->value.type->size != symbol.size)
        global->value = value_at(type_of_size(scope, symbol.size), symbol.address);
    scope->failed = false;
    return global->name[0];
}

bool global_is_typed(const Value *global)
{
    return global->type->die.addr || global->type->target != type_integer(1, false);
}

TypedPlace typed_place_of(Scope *scope, const Named *whole, const Named *part)
{
    const Type *type = part->value.type;
    if (part->may_be_punned || !type_is_scalar(type) || type->size == 1 || !type->die.addr)
        return (TypedPlace){0};
    const bool is_pointer = type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE;
    return (TypedPlace){true,
                        phrase("%s", part->name),
                        phrase_name(type_name(scope, type)),
                        is_pointer,
                        is_pointer && type_target(scope, type)->kind == TYPE_VOID,
                        phrase_name(type_name(scope, whole->value.type)),
                        whole->value.address,
                        whole->value.type->size};
}

Phrase declaration_of(Dwarf_Die *die)
{
    int line;
    const char *file = dwarf_decl_file(die);
    return file && dwarf_decl_line(die, &line) == 0 ? phrase("%s:%d", basename(file), line)
                                                    : (Phrase){""};
}

static Phrase phrase_last_array(Scope *scope, const Type *structure)
{
    Phrase text = {""};
    Dwarf_Die whole = structure->die;
    if (structure->kind != TYPE_STRUCTURE || !whole.addr)
        return text;
    FOR_EACH_CHILD (die, &whole) {
        if (dwarf_tag(&die) != DW_TAG_member || !dwarf_diename(&die) ||
            dwarf_diename(&die)[0] == '_')
            continue;
        const Type *type = type_of_die(scope, &die);
        if (type->kind == TYPE_ARRAY && declaration_of(&die).text[0])
            text = phrase("`%s` (%s), is declared at %s", dwarf_diename(&die),
                          phrase_bytes(type->size).text, declaration_of(&die).text);
    }
    return text;
}

Object object_of_named(Scope *scope, ObjectKind kind, Named named)
{
    return (Object){kind,
                    named.value.address,
                    named.value.type->size,
                    phrase("%s", named.name),
                    .last_array = phrase_last_array(scope, named.value.type),
                    .element_size =
                        named.value.type->kind == TYPE_ARRAY ? named.value.type->target->size : 0,
                    .is_scalar = type_is_scalar(named.value.type),
                    .is_pointer = named.value.type->kind == TYPE_POINTER};
}
