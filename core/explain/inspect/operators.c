/* Applies C's arithmetic conversions and binary operators to values. */
#include "core/explain/inspect/operators.h"

#include <string.h>

Value value_of_truth(Scope *scope, bool truth)
{
    return value_of_integer(scope, type_integer(sizeof(int32_t), true), truth);
}

bool value_is_true(Scope *scope, Value value)
{
    return value_real(scope, value) != 0;
}

static bool is_shift(const char *symbol)
{
    return strchr("<>", symbol[0]) && symbol[1] == symbol[0];
}

static bool is_comparison(const char *symbol)
{
    return strchr("<>=!", symbol[0]) && !is_shift(symbol);
}

static Value compare(Scope *scope, const char *symbol, bool less, bool equal, bool greater)
{
    return value_of_truth(scope, symbol[0] == '!' ? !equal
                                                  : (less && symbol[0] == '<') ||
                                                        (greater && symbol[0] == '>') ||
                                                        (equal && symbol[1] == '='));
}

/* So that a float equals the literal that it prints as. A double variable keeps its digits. */
static bool rounds_to_single(Value value, Value other)
{
    bool is_variable = value.in_memory || value.home || value.missing;
    return !is_variable && other.type->kind == TYPE_FLOAT && other.type->size == sizeof(float);
}

static Value operate_on_reals(Scope *scope, const char *symbol, Value left, Value right)
{
    double a = value_real(scope, left);
    double b = value_real(scope, right);
    if (is_comparison(symbol)) {
        a = rounds_to_single(left, right) ? (float)a : a;
        b = rounds_to_single(right, left) ? (float)b : b;
        return compare(scope, symbol, (a < b), a == b, (a > b));
    }
    if (!strchr("+-*/", symbol[0]))
        scope_fail(scope, "'%s' needs integers", symbol);
    bool is_double = (left.type->kind == TYPE_FLOAT && left.type->size > sizeof(float)) ||
                     (right.type->kind == TYPE_FLOAT && right.type->size > sizeof(float));
    return value_of_real(scope, is_double ? &type_double : &type_float,
                         symbol[0] == '+'   ? a + b
                         : symbol[0] == '-' ? a - b
                         : symbol[0] == '*' ? a * b
                                            : a / b);
}

static const Type *promoted(const Type *type)
{
    return type->size < sizeof(int32_t) ? type_integer(sizeof(int32_t), true)
                                        : type_integer(type->size, type->is_signed);
}

static const Type *common_type(const Type *a, const Type *b)
{
    a = promoted(a);
    b = promoted(b);
    return a->size > b->size || (a->size == b->size && !a->is_signed) ? a : b;
}

static uint64_t divide(Scope *scope, uint64_t a, uint64_t b, bool is_signed)
{
    if (!b && !scope->unevaluated)
        scope_fail(scope, "division by zero");
    if (!b || (is_signed && b == UINT64_MAX))
        return -a;
    return is_signed ? (uint64_t)((int64_t)a / (int64_t)b) : a / b;
}

static Value operate_on_integers(Scope *scope, const char *symbol, Value left, Value right)
{
    const Type *type = common_type(left.type, is_shift(symbol) ? left.type : right.type);
    uint64_t a = value_integer(scope, value_convert(scope, left, type));
    uint64_t b = value_integer(scope, value_convert(scope, right, type));
    bool less = type->is_signed ? (int64_t)a < (int64_t)b : a < b;
    if (is_comparison(symbol))
        return compare(scope, symbol, less, a == b, !less && a != b);
    uint64_t result;
    /* clang-format off */
    switch (symbol[0]) {
    case '+': result = a + b; break;
    case '-': result = a - b; break;
    case '*': result = a * b; break;
    case '/': result = divide(scope, a, b, type->is_signed); break;
    case '%': result = a - b * divide(scope, a, b, type->is_signed); break;
    case '&': result = a & b; break;
    case '|': result = a | b; break;
    case '^': result = a ^ b; break;
    case '<': result = b < 64 ? a << b : 0; break;
    default:  result = type->is_signed ? (uint64_t)((int64_t)a >> min_u64(b, 63)) : b < 64 ? a >> b : 0;
    }
    /* clang-format on */
    return value_of_integer(scope, type, result);
}

static Value move_pointer(Scope *scope, bool forward, Value pointer, Value other)
{
    uint64_t stride = max_u64(type_target(scope, pointer.type)->size, 1);
    uint64_t address = value_integer(scope, pointer);
    uint64_t number = value_integer(scope, other);
    if (other.type->kind != TYPE_POINTER)
        return value_of_integer(scope, pointer.type,
                                address + (forward ? number : -number) * stride);
    if (forward)
        scope_fail(scope, "two pointers cannot be added");
    return value_of_integer(scope, type_integer(pointer.type->size, true),
                            divide(scope, address - number, stride, true));
}

Value operate(Scope *scope, const char *symbol, Value left, Value right)
{
    left = value_decay(scope, left);
    right = value_decay(scope, right);
    if (left.type->kind == TYPE_FLOAT || right.type->kind == TYPE_FLOAT)
        return operate_on_reals(scope, symbol, left, right);
    if (left.type->kind == TYPE_POINTER && strchr("+-", symbol[0]))
        return move_pointer(scope, symbol[0] == '+', left, right);
    if (right.type->kind == TYPE_POINTER && symbol[0] == '+')
        return move_pointer(scope, true, right, left);
    return operate_on_integers(scope, symbol, left, right);
}
