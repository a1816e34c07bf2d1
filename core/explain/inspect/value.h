/* A typed value, and where it lives. Guest memory is read only when a number is asked for. */
#pragma once

#include "core/arch/register_names.h"
#include "core/explain/inspect/types.h"

typedef struct Value {
    const Type *type;
    bool in_memory;
    GuestAddr address;
    /* Otherwise its bytes, and for each whether it was kept. NULL if none was. */
    const uint8_t *bytes;
    const bool *missing; /* or NULL */
    bool is_bit_field;
    const RegisterInfo *home; /* the register that it starts in, or NULL */
} Value;

static inline Value value_at(const Type *type, GuestAddr address)
{
    return (Value){.type = type, .in_memory = true, .address = address};
}

/* `type` is a scalar. */
Value value_of_integer(Scope *scope, const Type *type, uint64_t number);
Value value_of_real(Scope *scope, const Type *type, double number);
/* In the scope's frame. */
Value value_of_register(Scope *scope, const RegisterInfo *info);

/* Whether the compiler kept all of it. */
bool value_is_kept(const Value *value);
/* Copies its first `size` bytes. False, and the scope has not failed, if they cannot be read. */
bool value_read(const Scope *scope, const Value *value, void *out, size_t size);

/* Each converts a scalar as C does. Integers are extended by their sign. */
uint64_t value_integer(Scope *scope, Value value);
double value_real(Scope *scope, Value value);
Value value_convert(Scope *scope, Value value, const Type *type);

/* What a pointer points to, or an array's first element. */
Value value_follow(Scope *scope, Value value);
Value value_address(Scope *scope, Value value);
/* The value as an operand: arrays and functions become pointers, and references what they name. */
Value value_decay(Scope *scope, Value value);

Value value_part(Scope *scope, const Value *whole, const Type *type, uint64_t offset);

/* `name` is NULL for a base class or an anonymous member. Return false to stop. */
typedef bool MemberVisitor(void *context, const char *name, const Value *member);
/* Of a Rust enum, only the variant that it holds. */
void value_visit_members(Scope *scope, const Value *whole, MemberVisitor *visit, void *context);
/* Looks inside base classes and anonymous members too. */
bool value_member(Scope *scope, const Value *whole, const char *name, Value *member);
