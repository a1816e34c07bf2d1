/* Builds types from DWARF entries, and spells their names. */
#include "core/explain/inspect/types.h"

#include "core/explain/inspect/location.h"
#include "core/explain/inspect/names.h"

#include <dwarf.h>
#include <inttypes.h>

// NOLINTBEGIN(misc-no-recursion): scope_enter bounds it

const Type type_void = {.kind = TYPE_VOID, .size = 1, .name = "void"};
const Type type_function = {.kind = TYPE_FUNCTION, .size = 1, .name = "function"};
const Type type_char = {.kind = TYPE_CHARACTER, .size = 1, .name = "char"};
const Type type_bool = {.kind = TYPE_BOOLEAN, .size = 1, .name = "bool"};
const Type type_float = {.kind = TYPE_FLOAT, .size = 4, .name = "float"};
const Type type_double = {.kind = TYPE_FLOAT, .size = 8, .name = "double"};

#define INTEGERS(bits)                                                                             \
    {                                                                                              \
        {.kind = TYPE_INTEGER, .size = bits / 8, .name = "uint" #bits "_t"},                       \
            {.kind = TYPE_INTEGER, .size = bits / 8, .is_signed = true, .name = "int" #bits "_t"}, \
    }

const Type *type_integer(uint64_t size, bool is_signed)
{
    static const Type integers[][2] = {INTEGERS(8), INTEGERS(16), INTEGERS(32), INTEGERS(64)};
    return &integers[(size > 1) + (size > 2) + (size > 4)][is_signed];
}

static Type *keep(Scope *scope, Type type)
{
    Type *kept = scope_alloc(scope, sizeof type);
    *kept = type;
    return kept;
}

const Type *type_pointer_to(Scope *scope, const Type *target)
{
    return keep(scope,
                (Type){.kind = TYPE_POINTER, .size = scope_word_size(scope), .target = target});
}

const Type *type_array_of(Scope *scope, const Type *element, uint64_t count)
{
    Type array = {.kind = TYPE_ARRAY, .target = element, .count = count};
    if (__builtin_mul_overflow(count, element->size, &array.size))
        scope_fail(scope, "an array of %" PRIu64 " elements is too large", count);
    return keep(scope, array);
}

const Type *type_of_size(Scope *scope, uint64_t size)
{
    if (size == scope_word_size(scope))
        return keep(scope,
                    (Type){.kind = TYPE_INTEGER, .size = size, .name = "word", .is_untyped = true});
    const Type *number = type_integer(size, false);
    return number->size == size ? number : type_array_of(scope, type_integer(1, false), size);
}

/* The array of this dimension and those after it. An unknown length counts as 0. */
static const Type *dimensions(Scope *scope, Dwarf_Die range, const Type *element)
{
    if (!scope_enter(scope))
        return element;
    uint64_t count = 0;
    if (!location_number(scope, &range, DW_AT_count, &count) &&
        location_number(scope, &range, DW_AT_upper_bound, &count))
        count = (uint32_t)(count + 1 - die_number(&range, DW_AT_lower_bound, 0));
    if (dwarf_siblingof(&range, &range) == 0)
        element = dimensions(scope, range, element);
    scope_leave(scope);
    return type_array_of(scope, element, count);
}

static void describe_base(Type *type)
{
    uint64_t encoding = die_number(&type->die, DW_AT_encoding, DW_ATE_unsigned);
    type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    if (encoding == DW_ATE_float)
        type->kind = TYPE_FLOAT;
    else if (encoding == DW_ATE_boolean)
        type->kind = TYPE_BOOLEAN;
    else if (encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char)
        type->kind = TYPE_CHARACTER;
    else
        type->kind = type->size ? TYPE_INTEGER : TYPE_VOID;
}

static void describe(Scope *scope, Type *type)
{
    Dwarf_Die range;
    int tag = dwarf_tag(&type->die);
    switch (tag) {
    case DW_TAG_base_type:
        describe_base(type);
        break;
    case DW_TAG_enumeration_type:
        type->kind = TYPE_ENUMERATION;
        type->is_signed = type_of_die(scope, &type->die)->is_signed;
        break;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        type->kind = tag == DW_TAG_pointer_type ? TYPE_POINTER : TYPE_REFERENCE;
        type->size = scope_word_size(scope);
        break;
    case DW_TAG_array_type:
        if (dwarf_child(&type->die, &range) == 0) {
            const char *name = type->name;
            *type = *dimensions(scope, range, type_of_die(scope, &type->die));
            type->name = name;
        }
        break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        type->kind = TYPE_STRUCTURE;
        break;
    case DW_TAG_subroutine_type:
        *type = type_function;
        break;
    default:
        break;
    }
}

const Type *type_from_die(Scope *scope, Dwarf_Die *die)
{
    Type type = {.name = dwarf_diename(die)};
    if (dwarf_peel_type(die, &type.die) != 0 || !scope_enter(scope))
        return &type_void;
    const char *own_name = dwarf_diename(&type.die);
    Entry definition;
    if (!die_reference(&type.die, DW_AT_signature, &type.die) && own_name &&
        dwarf_hasattr(&type.die, DW_AT_declaration) &&
        names_find_global(scope, NAME_TAG, own_name, &definition))
        type.die = definition.die;
    if (!type.name)
        type.name = own_name;
    if (own_name && dwarf_tag(die) == DW_TAG_structure_type)
        type.name = scope_printf(scope, "struct %s", own_name);
    type.size = die_number(&type.die, DW_AT_byte_size, 0);
    describe(scope, &type);
    scope_leave(scope);
    return keep(scope, type);
}

const Type *type_of_die(Scope *scope, Dwarf_Die *die)
{
    Dwarf_Die type;
    return die_reference(die, DW_AT_type, &type) ? type_from_die(scope, &type) : &type_void;
}

const Type *type_target(Scope *scope, const Type *type)
{
    Dwarf_Die die = type->die;
    return type->target ? type->target : die.addr ? type_of_die(scope, &die) : &type_void;
}

const char *type_name(Scope *scope, const Type *type)
{
    if (type->name)
        return type->name;
    if (type->kind < TYPE_POINTER || type->kind > TYPE_ARRAY || !scope_enter(scope))
        return "{...}";
    const char *lengths = "";
    for (; type->kind == TYPE_ARRAY && !type->name; type = type->target)
        lengths = scope_printf(scope, "%s[%" PRIu64 "]", lengths, type->count);
    const char *name =
        *lengths ? scope_printf(scope, "%s %s", type_name(scope, type), lengths)
                 : scope_printf(scope, "%s %c", type_name(scope, type_target(scope, type)),
                                type->kind == TYPE_POINTER ? '*' : '&');
    scope_leave(scope);
    return name;
}

// NOLINTEND(misc-no-recursion)
