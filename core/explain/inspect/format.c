/* Prints scalars, strings, arrays and structures as GDB does. */
#include "core/explain/inspect/format.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/explain/diagnose/phrase.h"
#include "core/explain/inspect/containers.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>

// NOLINTBEGIN(misc-no-recursion): scope_enter bounds it

enum {
    MOST_ELEMENTS = 200, /* of one array or string */
    MOST_VALUES = 2000,
    MOST_COMPARED = 1 << 24, /* bytes, in search of repeats */
    FEWEST_REPEATS = 10,
    MOST_POINTERS = 4, /* smart ones, within one another */
};

typedef struct Printer {
    Scope *scope;
    FILE *out;
    char *text;
    size_t size;
    Format format;
    unsigned values, pointers;
    uint64_t compared;
    const char *separator; /* before the next member */
} Printer;

#define PUT(printer, ...) ((void)fprintf((printer)->out, __VA_ARGS__))

static void begin(Printer *p, Scope *scope, Format format)
{
    *p = (Printer){.scope = scope, .format = format};
    p->out = alloc_stream(&p->text, &p->size);
}

static const char *end(Printer *p)
{
    alloc_stream_end(p->out);
    arrput(p->scope->owned, p->text);
    return p->text;
}

static void put_escaped(Printer *p, uint8_t byte, uint8_t quote)
{
    static const char controls[] = "\n\t\r\\";
    const char *control = byte ? strchr(controls, byte) : NULL;
    if (control || byte == quote)
        PUT(p, "\\%c", control ? "ntr\\"[control - controls] : quote);
    else if (byte < ' ' || byte == 0x7f || (byte > 0x7f && quote == '\''))
        PUT(p, "\\%03o", byte);
    else
        PUT(p, "%c", byte);
}

static void put_unreadable(Printer *p, const Value *value)
{
    if (value->in_memory)
        PUT(p, "<cannot read %s>", phrase_hex(value->address).text);
    else
        PUT(p, "<optimised out>");
}

/* Returns how many bytes it read. */
static uint64_t put_text(Printer *p, const Value *text, uint64_t most, bool ends_at_zero)
{
    uint64_t count = 0;
    uint8_t byte = 1;
    for (; count < min_u64(most, MOST_ELEMENTS) && (byte || !ends_at_zero); count++) {
        Value one = value_part(p->scope, text, &type_char, count);
        if (!value_read(p->scope, &one, &byte, 1)) {
            PUT(p, "%s", count ? "\"" : "");
            put_unreadable(p, &one);
            return count;
        }
        PUT(p, "%s", count ? "" : "\"");
        if (byte || !ends_at_zero)
            put_escaped(p, byte, '"');
    }
    PUT(p, "%s\"%s", count ? "" : "\"", count < most && (byte || !ends_at_zero) ? "..." : "");
    return count;
}

static void put_address(Printer *p, GuestAddr address)
{
    Symbol symbol;
    PUT(p, "%s", address ? phrase_hex(address).text : "0x0");
    if (!symbols_at(p->scope->machine->symbols, address, &symbol))
        return;
    uint64_t offset = (address - symbol.address) & ~(uint64_t)symbol.is_thumb;
    PUT(p, offset ? " <%s+%" PRIu64 ">" : " <%s>", phrase_name(symbol.name).text, offset);
}

/* With the fewest digits that give the same number back. */
static void put_real(Printer *p, double real, bool is_single)
{
    Phrase text;
    for (int digits = 6; digits <= 17; digits++) {
        text = phrase("%.*g", digits, real);
        double back = strtod(text.text, NULL);
        if (is_single ? (float)back == (float)real : back == real)
            break;
    }
    PUT(p, "%s", text.text);
}

static bool put_enumerator(Printer *p, Dwarf_Die type, uint64_t number, uint64_t mask)
{
    FOR_EACH_CHILD (die, &type) {
        if (dwarf_diename(&die) &&
            (die_number(&die, DW_AT_const_value, ~number) & mask) == number) {
            PUT(p, "%s", dwarf_diename(&die));
            return true;
        }
    }
    return false;
}

static void put_number(Printer *p, uint64_t number, unsigned bits, char letter)
{
    switch (letter) {
    case 'x':
    case 'z':
        PUT(p, "0x%0*" PRIx64, letter == 'z' ? (int)bits / 4 : 1, number);
        break;
    case 'o':
        PUT(p, "%#" PRIo64, number);
        break;
    case 't':
        for (int bit = 63 - __builtin_clzll(number | 1); bit >= 0; bit--)
            PUT(p, "%d", (int)(number >> bit & 1));
        break;
    case 'a':
        put_address(p, number);
        break;
    case 'u':
        PUT(p, "%" PRIu64, number);
        break;
    default:
        PUT(p, "%" PRId64, sign_extend(number, bits));
    }
}

static void put_value(Printer *p, const Value *value);

static void put_pointer(Printer *p, const Value *value, GuestAddr address)
{
    Value target = value_follow(p->scope, *value);
    if (value->type->kind == TYPE_REFERENCE) {
        PUT(p, "@%s: ", phrase_hex(address).text);
        put_value(p, &target);
        return;
    }
    put_address(p, address);
    if (address && target.type->kind == TYPE_CHARACTER) {
        PUT(p, " ");
        put_text(p, &target, UINT64_MAX, true);
    }
}

static void put_scalar(Printer *p, const Value *value)
{
    const Type *type = value->type;
    uint64_t words[2] = {0};
    if (!type->size || !value_read(p->scope, value, words, min_u64(type->size, sizeof words))) {
        put_unreadable(p, value);
        return;
    }
    uint64_t number = words[0];
    unsigned bits = 8 * min_u64(type->size, sizeof number);
    char letter = p->format.letter == 's' ? 0 : p->format.letter;
    if (letter == 'f' || (type->kind == TYPE_FLOAT && !letter)) {
        put_real(p, value_real(p->scope, *value), type->kind == TYPE_FLOAT && bits <= 32);
    } else if (words[1]) {
        PUT(p, "0x%" PRIx64 "%016" PRIx64, words[1], number);
    } else if (letter == 'c' || (type->kind == TYPE_CHARACTER && !letter)) {
        put_number(p, number & 0xff, 8, type->is_signed ? 'd' : 'u');
        PUT(p, " '");
        put_escaped(p, number, '\'');
        PUT(p, "'");
    } else if (letter) {
        put_number(p, number, bits, letter);
    } else if (type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE) {
        put_pointer(p, value, number);
    } else if (type->is_untyped && number > UINT16_MAX) {
        put_address(p, number);
    } else if (type->kind == TYPE_BOOLEAN && number <= 1) {
        PUT(p, "%s", number ? "true" : "false");
    } else if (type->kind != TYPE_ENUMERATION ||
               !put_enumerator(p, type->die, number, UINT64_MAX >> (64 - bits))) {
        put_number(p, number, bits, type->is_signed && type->size <= 8 ? 'd' : 'u');
    }
}

/* How many elements from `first` on are alike. */
static uint64_t count_repeats(Printer *p, const Value *array, uint64_t first)
{
    const Type *element = array->type->target;
    uint8_t bytes[2][256];
    uint64_t count = 0;
    for (; element->size <= sizeof bytes[0] && first + count < array->type->count &&
           p->compared < MOST_COMPARED;
         count++, p->compared += max_u64(element->size, 16)) {
        Value one = value_part(p->scope, array, element, (first + count) * element->size);
        if (!value_read(p->scope, &one, bytes[count > 0], element->size) ||
            memcmp(bytes[0], bytes[count > 0], element->size) != 0)
            break;
    }
    return count;
}

static void put_array(Printer *p, const Value *array)
{
    const Type *type = array->type;
    if (type->target->kind == TYPE_CHARACTER && (!p->format.letter || p->format.letter == 's')) {
        /* The zeros that fill the rest of a buffer are left out. */
        uint64_t used = min_u64(type->count, MOST_ELEMENTS + 1);
        uint8_t byte = 0;
        for (Value last; used; used--) {
            last = value_part(p->scope, array, &type_char, used - 1);
            if (!value_read(p->scope, &last, &byte, 1) || byte)
                break;
        }
        put_text(p, array, used, false);
        return;
    }
    PUT(p, "{");
    uint64_t index = 0;
    for (unsigned shown = 0;
         index < type->count && shown < MOST_ELEMENTS && p->values < MOST_VALUES; shown++) {
        Value element = value_part(p->scope, array, type->target, index * type->target->size);
        uint64_t repeats = count_repeats(p, array, index);
        PUT(p, "%s", index ? ", " : "");
        put_value(p, &element);
        if (repeats >= FEWEST_REPEATS)
            PUT(p, " <repeats %" PRIu64 " times>", repeats);
        index += repeats >= FEWEST_REPEATS ? repeats : 1;
    }
    PUT(p, "%s}", index < type->count ? "..." : "");
}

static bool put_member(void *context, const char *name, const Value *member)
{
    Printer *p = context;
    PUT(p, "%s", p->separator);
    if (p->values >= MOST_VALUES) {
        PUT(p, "...");
        return false;
    }
    if (name || member->type->name)
        PUT(p, name ? "%s = " : "<%s> = ", name ? name : member->type->name);
    put_value(p, member);
    p->separator = ", ";
    return true;
}

static bool put_rust_string(Printer *p, const Value *value)
{
    Value data;
    Value length;
    uint64_t words[2] = {0};
    unsigned word = scope_word_size(p->scope);
    if (!value->type->name || strcmp(value->type->name, "struct &str") != 0 ||
        !value_member(p->scope, value, "data_ptr", &data) ||
        !value_member(p->scope, value, "length", &length) ||
        !value_read(p->scope, &data, &words[0], word) ||
        !value_read(p->scope, &length, &words[1], word))
        return false;
    data = value_at(&type_char, words[0]);
    put_text(p, &data, words[1], false);
    return true;
}

static bool put_nodes(Printer *p, const Value *value)
{
    Value *elements;
    Value key;
    Value mapped;
    bool is_map;
    if (!container_nodes(p->scope, value, MOST_ELEMENTS + 1, &elements, &is_map))
        return false;
    PUT(p, "{");
    size_t i = 0;
    for (; i < min_u64(arrlenu(elements), MOST_ELEMENTS) && p->values < MOST_VALUES; i++) {
        const bool is_pair = is_map && value_member(p->scope, &elements[i], "first", &key) &&
                             value_member(p->scope, &elements[i], "second", &mapped);
        PUT(p, "%s%s", i ? ", " : "", is_pair ? "[" : "");
        put_value(p, is_pair ? &key : &elements[i]);
        if (is_pair) {
            PUT(p, "] = ");
            put_value(p, &mapped);
        }
    }
    PUT(p, "%s}", i < arrlenu(elements) ? "..." : "");
    arrfree(elements);
    return true;
}

/* Shared pointers can form a ring. */
static void put_smart_pointer(Printer *p, const Value *pointer)
{
    const Value target = value_follow(p->scope, *pointer);
    put_address(p, target.address);
    if (!target.address || target.type->kind == TYPE_VOID || p->pointers == MOST_POINTERS)
        return;
    PUT(p, " -> ");
    p->pointers++;
    put_value(p, &target);
    p->pointers--;
}

static bool put_variant(void *context, const char *name, const Value *variant)
{
    Printer *p = context;
    Value held;
    PUT(p, "%s", name ? name : "?");
    if (value_member(p->scope, variant, "__0", &held)) {
        PUT(p, "(");
        put_value(p, &held);
        PUT(p, ")");
    }
    return false;
}

static bool is_rust_option(const Type *type)
{
    const char *const names[] = {"struct Option<", "struct Result<"};
    for (size_t i = 0; type->name && i < COUNT_OF(names); i++) {
        Dwarf_Die die = type->die;
        Dwarf_Die first;
        if (strncmp(type->name, names[i], strlen(names[i])) == 0 && dwarf_child(&die, &first) == 0)
            return dwarf_tag(&first) == DW_TAG_variant_part;
    }
    return false;
}

static void put_value(Printer *p, const Value *value)
{
    TypeKind kind = value->type->kind;
    Dwarf_Die die = value->type->die;
    Value contents;
    if (!scope_enter(p->scope))
        return;
    p->values++;
    if (!value->in_memory && !value->bytes) {
        put_unreadable(p, value);
    } else if (type_is_scalar(value->type)) {
        put_scalar(p, value);
    } else if (kind == TYPE_FUNCTION) {
        put_address(p, value->address);
    } else if (kind == TYPE_VOID) {
        PUT(p, "<void>");
    } else if (put_rust_string(p, value)) {
        /* That was all of it. */
    } else if (p->format.omit_members) {
        PUT(p, "...");
    } else if (kind == TYPE_ARRAY && !value->type->count && value->in_memory) {
        put_pointer(p, value, value->address);
    } else if (kind == TYPE_ARRAY) {
        put_array(p, value);
    } else if (die.addr && dwarf_hasattr(&die, DW_AT_declaration)) {
        PUT(p, "<incomplete type>");
    } else if (container_array(p->scope, value, &contents)) {
        put_array(p, &contents);
    } else if (container_pointer(p->scope, value, &contents)) {
        put_smart_pointer(p, &contents);
    } else if (is_rust_option(value->type)) {
        value_visit_members(p->scope, value, put_variant, p);
    } else if (!put_nodes(p, value)) {
        PUT(p, "{");
        p->separator = "";
        value_visit_members(p->scope, value, put_member, p);
        PUT(p, "}");
    }
    scope_leave(p->scope);
}

const char *format_value(Scope *scope, const Value *value, Format format)
{
    Printer p;
    begin(&p, scope, format);
    put_value(&p, value);
    return end(&p);
}

const char *format_address(Scope *scope, GuestAddr address)
{
    Printer p;
    begin(&p, scope, (Format){0});
    put_address(&p, address);
    return end(&p);
}

const char *format_string(Scope *scope, GuestAddr address, uint64_t *length)
{
    Printer p;
    Value text = value_at(&type_char, address);
    begin(&p, scope, (Format){0});
    *length = put_text(&p, &text, UINT64_MAX, true);
    return end(&p);
}

// NOLINTEND(misc-no-recursion)
