/* The types of values: from DWARF, or made for a literal, a register or a cast. */
#pragma once

#include "core/explain/inspect/scope.h"

typedef enum TypeKind {
    TYPE_VOID,
    TYPE_INTEGER,
    TYPE_CHARACTER,
    TYPE_BOOLEAN,
    TYPE_ENUMERATION,
    TYPE_FLOAT,
    TYPE_POINTER,
    TYPE_REFERENCE,
    TYPE_ARRAY,
    TYPE_STRUCTURE, /* or a union, or a class */
    TYPE_FUNCTION,
} TypeKind;

typedef struct Type Type;

struct Type {
    TypeKind kind;
    uint64_t size;
    bool is_signed;
    bool is_untyped;    /* a word that may well be an address */
    const char *name;   /* NULL if it is made from its target's */
    const Type *target; /* what it points to or holds; read it through type_target */
    uint64_t count;     /* of an array */
    Dwarf_Die die;      /* without typedefs and qualifiers; its `addr` is NULL in a made type */
};

extern const Type type_void, type_function, type_char, type_bool, type_float, type_double;

/* `size` is 1, 2, 4 or 8. */
const Type *type_integer(uint64_t size, bool is_signed);
const Type *type_pointer_to(Scope *scope, const Type *target);
const Type *type_array_of(Scope *scope, const Type *element, uint64_t count);

/* For bytes that have no type: a number, or else an array. */
const Type *type_of_size(Scope *scope, uint64_t size);

const Type *type_from_die(Scope *scope, Dwarf_Die *die);
/* The type of a variable or a member. */
const Type *type_of_die(Scope *scope, Dwarf_Die *die);

const Type *type_target(Scope *scope, const Type *type);
const char *type_name(Scope *scope, const Type *type);

static inline bool type_is_integral(const Type *type)
{
    return type->kind >= TYPE_INTEGER && type->kind <= TYPE_ENUMERATION;
}

static inline bool type_is_scalar(const Type *type)
{
    return type->kind >= TYPE_INTEGER && type->kind <= TYPE_REFERENCE;
}
