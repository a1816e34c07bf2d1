/* Reads and converts values, and finds their members. */
#include "core/explain/inspect/value.h"

#include "core/base/reader.h"
#include "core/explain/diagnose/phrase.h"

#include <dwarf.h>
#include <math.h>

// NOLINTBEGIN(misc-no-recursion): scope_enter bounds it

static Value value_of_bytes(Scope *scope, const Type *type, const void *bytes, size_t size)
{
    if (type->size > LARGEST_REGISTER)
        return (Value){.type = type};
    return (Value){.type = type,
                   .bytes = memcpy(scope_alloc(scope, LARGEST_REGISTER), bytes, size)};
}

Value value_of_integer(Scope *scope, const Type *type, uint64_t number)
{
    return value_of_bytes(scope, type, &number, sizeof number);
}

Value value_of_real(Scope *scope, const Type *type, double number)
{
    const float single = (float)number;
    return type->size == sizeof single
               ? value_of_bytes(scope, &type_float, &single, sizeof single)
               : value_of_bytes(scope, &type_double, &number, sizeof number);
}

static const Type *type_of_register(Scope *scope, const RegisterInfo *info)
{
    switch (info->kind) {
    case REGISTER_DATA_POINTER:
        return type_pointer_to(scope, &type_void);
    case REGISTER_CODE_POINTER:
        return type_pointer_to(scope, &type_function);
    case REGISTER_FLOAT:
        return info->size == sizeof(float) ? &type_float : &type_double;
    case REGISTER_VECTOR:
        return type_array_of(scope, type_integer(sizeof(uint32_t), false), 4);
    default:
        return type_integer(info->size, true);
    }
}

Value value_of_register(Scope *scope, const RegisterInfo *info)
{
    const Type *type = type_of_register(scope, info);
    const Frame *frame = &scope->frame;
    bool always = info->offset == offsetof(Registers, sp) ||
                  info->offset == offsetof(Registers, pc) || info->group == REGISTERS_THREAD ||
                  (frame->pointer && info->offset == offsetof(Registers, r[frame->pointer]));
    if (!scope->thread || !(always || frame->recovery == RECOVERED_ALL ||
                            (frame->recovery == RECOVERED_PRESERVED && info->preserved)))
        return (Value){.type = type};
    uint8_t bytes[LARGEST_REGISTER];
    register_read(&frame->regs, info, bytes);
    Value value = value_of_bytes(scope, type, bytes, info->size);
    if (frame->recovery == RECOVERED_ALL)
        value.home = memcpy(scope_alloc(scope, sizeof *info), info, sizeof *info);
    return value;
}

bool value_is_kept(const Value *value)
{
    return value->in_memory ||
           (value->bytes && !(value->missing && memchr(value->missing, true, value->type->size)));
}

bool value_read(const Scope *scope, const Value *value, void *out, size_t size)
{
    if (value->in_memory)
        return mem_peek(scope->machine->memory, value->address, out, size);
    if (!value->bytes || !value_is_kept(value) || size > value->type->size)
        return false;
    memcpy(out, value->bytes, size);
    return true;
}

static void fetch(Scope *scope, const Value *value, void *out, size_t capacity)
{
    if (!type_is_scalar(value->type) || !value->type->size)
        scope_fail(scope, "a value of type %s is no number", type_name(scope, value->type));
    else if (scope->unevaluated ||
             value_read(scope, value, out, min_u64(value->type->size, capacity)))
        return;
    else if (value->in_memory)
        scope_fail(scope, "cannot read memory at %s", phrase_hex(value->address).text);
    else
        scope_fail(scope, "the value was optimised out");
}

static uint64_t raw_integer(Scope *scope, const Value *value)
{
    uint64_t number = 0;
    fetch(scope, value, &number, sizeof number);
    uint64_t size = value->type->size;
    return value->type->is_signed && size && size < sizeof number
               ? (uint64_t)sign_extend(number, 8 * size)
               : number;
}

/* IEEE 754 at any width, from its top 64 bits. */
static double decode_real(uint64_t top, unsigned exponent_bits)
{
    const int most = (1 << exponent_bits) - 1;
    const int exponent = (int)(top << 1 >> (64 - exponent_bits));
    const double fraction = ldexp((double)(top << (exponent_bits + 1)), -64);
    const double size = exponent == most ? (fraction > 0 ? NAN : INFINITY)
                        : exponent       ? ldexp(1 + fraction, exponent - most / 2)
                                         : ldexp(fraction, 1 - most / 2);
    return top >> 63 ? -size : size;
}

double value_real(Scope *scope, Value value)
{
    value = value_decay(scope, value);
    if (value.type->kind != TYPE_FLOAT) {
        uint64_t number = raw_integer(scope, &value);
        return value.type->is_signed ? (double)(int64_t)number : (double)number;
    }
    uint64_t words[2] = {0};
    fetch(scope, &value, words, sizeof words);
    switch (value.type->size) {
    case 2:
        return decode_real(words[0] << 48, 5);
    case 4:
        return decode_real(words[0] << 32, 8);
    case 8:
        return decode_real(words[0], 11);
    default:
        return decode_real(words[1], 15);
    }
}

uint64_t value_integer(Scope *scope, Value value)
{
    value = value_decay(scope, value);
    if (value.type->kind != TYPE_FLOAT)
        return raw_integer(scope, &value);
    double real = value_real(scope, value);
    if (real >= 0x1p63 && real < 0x1p64)
        return (uint64_t)real;
    return real >= -0x1p63 && real < 0x1p63 ? (uint64_t)(int64_t)real : 0;
}

Value value_convert(Scope *scope, Value value, const Type *type)
{
    if (!type_is_scalar(type)) {
        scope_fail(scope, "nothing converts to %s", type_name(scope, type));
        return value;
    }
    if (type->kind == TYPE_FLOAT)
        return value_of_real(scope, type, value_real(scope, value));
    return value_of_integer(scope, type,
                            type->kind == TYPE_BOOLEAN ? value_real(scope, value) != 0
                                                       : value_integer(scope, value));
}

Value value_follow(Scope *scope, Value value)
{
    const Type *type = value.type;
    if (type->kind == TYPE_ARRAY)
        return value_part(scope, &value, type->target, 0);
    /* As in GDB, a plain number is the address of an int. */
    const Type *target =
        type_is_integral(type) ? type_integer(sizeof(int32_t), true) : type_target(scope, type);
    GuestAddr address = raw_integer(scope, &value);
    /* AArch64 ignores a data address's top byte. */
    return value_at(target, address & (scope_word_size(scope) == 4 ? UINT32_MAX : UINT64_MAX >> 8));
}

Value value_address(Scope *scope, Value value)
{
    if (value.home)
        scope_fail(scope, "it is in the register %s, so it has no address", value.home->name);
    else if (value.is_bit_field)
        scope_fail(scope, "a bit-field has no address");
    else if (!value.in_memory && !scope->unevaluated)
        scope_fail(scope, value.bytes ? "it is not in memory" : "the value was optimised out");
    return value_of_integer(scope, type_pointer_to(scope, value.type), value.address);
}

Value value_decay(Scope *scope, Value value)
{
    if (value.type->kind == TYPE_REFERENCE)
        value = value_follow(scope, value);
    if (value.type->kind == TYPE_ARRAY)
        return value_address(scope, value_follow(scope, value));
    return value.type->kind == TYPE_FUNCTION ? value_address(scope, value) : value;
}

Value value_part(Scope *scope, const Value *whole, const Type *type, uint64_t offset)
{
    if (whole->in_memory)
        return value_at(type, (whole->address + offset) &
                                  (UINT64_MAX >> (64 - 8 * scope_word_size(scope))));
    if (!whole->bytes || offset > whole->type->size || type->size > whole->type->size - offset)
        return (Value){.type = type};
    return (Value){.type = type,
                   .bytes = whole->bytes + offset,
                   .missing = whole->missing ? whole->missing + offset : NULL};
}

/* DWARF 2 wraps a member's offset in an expression. A virtual base has no fixed one. */
static bool member_offset(Dwarf_Die *die, uint64_t *offset)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    *offset = 0;
    if (!dwarf_attr(die, DW_AT_data_member_location, &attribute) ||
        dwarf_formudata(&attribute, offset) == 0)
        return true;
    if (dwarf_getlocation(&attribute, &ops, &count) != 0 || count != 1)
        return false;
    *offset = ops->number;
    return ops->atom == DW_OP_plus_uconst;
}

static Value member_at(Scope *scope, const Value *whole, Dwarf_Die *die)
{
    const Type *type = type_of_die(scope, die);
    uint64_t offset;
    uint64_t bits = die_number(die, DW_AT_bit_size, 0);
    if (!member_offset(die, &offset) || bits > 64)
        return (Value){.type = type};
    if (!bits)
        return value_part(scope, whole, type, offset);

    uint64_t first = 8 * offset + die_number(die, DW_AT_data_bit_offset, 0);
    if (dwarf_hasattr(die, DW_AT_bit_offset)) /* counted from the top of its unit */
        first += 8 * die_number(die, DW_AT_byte_size, type->size) -
                 die_number(die, DW_AT_bit_offset, 0) - bits;
    const Type *span = type_array_of(scope, &type_char, (first % 8 + bits + 7) / 8);
    Value holder = value_part(scope, whole, span, first / 8);
    __extension__ unsigned __int128 raw = 0;
    if (!value_read(scope, &holder, &raw, span->size)) {
        holder.type = type;
        holder.is_bit_field = true;
        return holder.in_memory ? holder : (Value){.type = type};
    }
    uint64_t number = (uint64_t)(raw >> first % 8) & UINT64_MAX >> (64 - bits);
    Value field = value_of_integer(scope, type,
                                   type->is_signed ? (uint64_t)sign_extend(number, bits) : number);
    field.is_bit_field = true;
    return field;
}

static bool choose_variant(Scope *scope, const Value *whole, Dwarf_Die *part, Dwarf_Die *chosen)
{
    Dwarf_Die tag_die;
    uint64_t tag = 0;
    uint64_t mask = 0;
    if (die_reference(part, DW_AT_discr, &tag_die)) {
        Value holder = member_at(scope, whole, &tag_die);
        size_t size = min_u64(holder.type->size, sizeof tag);
        if (!value_read(scope, &holder, &tag, size))
            return false;
        memset(&mask, 0xff, size);
    }
    bool found = false;
    FOR_EACH_CHILD (variant, part) {
        bool is_default = !dwarf_hasattr(&variant, DW_AT_discr_value);
        if (dwarf_tag(&variant) == DW_TAG_variant &&
            (is_default ? !found : (die_number(&variant, DW_AT_discr_value, 0) & mask) == tag)) {
            *chosen = variant;
            found = true;
        }
    }
    return found;
}

static bool visit_children(Scope *scope, const Value *whole, Dwarf_Die parent, MemberVisitor *visit,
                           void *context)
{
    if (!scope_enter(scope))
        return false;
    bool go_on = true;
    FOR_EACH_CHILD (die, &parent) {
        int tag = dwarf_tag(&die);
        Dwarf_Die variant;
        if (tag == DW_TAG_variant_part && choose_variant(scope, whole, &die, &variant)) {
            go_on = visit_children(scope, whole, variant, visit, context);
        } else if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
                   !dwarf_hasattr(&die, DW_AT_declaration)) {
            Value member = member_at(scope, whole, &die);
            go_on = visit(context, dwarf_diename(&die), &member);
        }
        if (!go_on || scope->failed)
            break;
    }
    scope_leave(scope);
    return go_on;
}

void value_visit_members(Scope *scope, const Value *whole, MemberVisitor *visit, void *context)
{
    if (whole->type->kind == TYPE_STRUCTURE)
        visit_children(scope, whole, whole->type->die, visit, context);
}

typedef struct MemberSearch {
    Scope *scope;
    const char *name;
    Value *member;
    bool found;
} MemberSearch;

/* Base classes come first, so a member of the class itself replaces what was found in one. */
static bool consider_member(void *context, const char *name, const Value *member)
{
    MemberSearch *search = context;
    if (!name && !search->found)
        search->found = value_member(search->scope, member, search->name, search->member);
    if (!name || strcmp(name, search->name) != 0)
        return true;
    *search->member = *member;
    search->found = true;
    return false;
}

bool value_member(Scope *scope, const Value *whole, const char *name, Value *member)
{
    MemberSearch search = {scope, name, member, false};
    value_visit_members(scope, whole, consider_member, &search);
    return search.found;
}

// NOLINTEND(misc-no-recursion)
