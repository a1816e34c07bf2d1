/* Parses an expression and evaluates it in the same pass. */
#include "core/explain/inspect/expression.h"

#include "core/explain/inspect/containers.h"
#include "core/explain/inspect/names.h"
#include "core/explain/inspect/operators.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): scope_enter bounds it

typedef struct Parser {
    Scope *scope;
    const char *at;
} Parser;

static const Value nothing = {.type = &type_void};

static Value conditional(Parser *p);

static void skip_space(Parser *p)
{
    while (isspace((unsigned char)*p->at))
        p->at++;
}

static bool accept(Parser *p, const char *symbol)
{
    skip_space(p);
    if (p->scope->failed || strncmp(p->at, symbol, strlen(symbol)) != 0)
        return false;
    p->at += strlen(symbol);
    return true;
}

static Value expected(Parser *p, const char *what)
{
    skip_space(p);
    if (*p->at)
        scope_fail(p->scope, "expected %s before '%.40s'", what, p->at);
    else
        scope_fail(p->scope, "expected %s at the end", what);
    return nothing;
}

static void expect(Parser *p, const char *symbol)
{
    if (!accept(p, symbol))
        expected(p, scope_printf(p->scope, "'%s'", symbol));
}

/* Empty if there is none. */
static const char *identifier(Parser *p)
{
    skip_space(p);
    const char *start = p->at;
    while (isalnum((unsigned char)*p->at) || *p->at == '_' || (unsigned char)*p->at > 0x7f ||
           strncmp(p->at, "::", 2) == 0)
        p->at += *p->at == ':' ? 2 : 1;
    return scope_printf(p->scope, "%.*s", (int)(p->at - start), start);
}

/* A type made of C's own words, such as "unsigned long". */
static const Type *keyword_type(Parser *p)
{
    enum {
        SIGNED,
        UNSIGNED,
        CHAR,
        SHORT,
        INT,
        LONG,
        VOID,
        BOOL,
        FLOAT,
        DOUBLE,
        WORD_COUNT
    };
    static const char *const words[] = {"signed", "unsigned", "char", "short", "int",
                                        "long",   "void",     "bool", "float", "double"};
    static const Type *const whole[] = {[VOID] = &type_void, &type_bool, &type_float, &type_double};
    unsigned seen[WORD_COUNT] = {0};
    bool any = false;
    for (size_t i = 0; i < WORD_COUNT; any |= i < WORD_COUNT) {
        const char *before = p->at;
        const char *word = identifier(p);
        for (i = 0; i < WORD_COUNT && strcmp(word, words[i]) != 0;)
            i++;
        if (i == WORD_COUNT)
            p->at = before;
        else if (whole[i])
            return whole[i];
        else
            seen[i]++;
    }
    if (seen[CHAR] && !seen[SIGNED])
        return &type_char;
    uint64_t size = seen[CHAR] ? 1 : seen[SHORT] ? 2 : seen[LONG] > 1 ? 8 : 4;
    return any ? type_integer(seen[LONG] == 1 ? scope_word_size(p->scope) : size, !seen[UNSIGNED])
               : NULL;
}

static const Type *named_type(Parser *p)
{
    Scope *scope = p->scope;
    const char *name = identifier(p);
    Entry entry;
    Value shadow;
    if (!strcmp(name, "struct") || !strcmp(name, "union") || !strcmp(name, "enum") ||
        !strcmp(name, "class")) {
        const char *tag = identifier(p);
        if (names_find_global(scope, NAME_TAG, tag, &entry))
            return type_from_die(scope, &entry.die);
        scope_fail(scope, "there is no %s %s", name, tag);
        return NULL;
    }
    if (!*name || isdigit((unsigned char)*name) || names_find_value(scope, name, &shadow))
        return NULL;
    if (names_find_global(scope, NAME_TYPEDEF, name, &entry) ||
        names_find_global(scope, NAME_TAG, name, &entry))
        return type_from_die(scope, &entry.die);
    for (unsigned i = 0; i < 8; i++) {
        const Type *type = type_integer(1U << i / 2, i % 2);
        if (strcmp(type->name, name) == 0)
            return type;
    }
    return NULL;
}

/* NULL, with nothing read, unless a type in parentheses comes next. */
static const Type *type_in_parentheses(Parser *p)
{
    const char *before = p->at;
    const Type *type = NULL;
    if (accept(p, "(")) {
        while (accept(p, "const ") || accept(p, "volatile "))
            continue;
        type = keyword_type(p);
        type = type ? type : named_type(p);
    }
    while (type && accept(p, "*"))
        type = type_pointer_to(p->scope, type);
    if (type)
        expect(p, ")");
    else
        p->at = before;
    return type;
}

static Value number(Parser *p)
{
    char *end;
    char *real_end;
    bool is_binary = strncasecmp(p->at, "0b", 2) == 0;
    double real = strtod(p->at, &real_end);
    errno = 0;
    uint64_t integer = strtoull(p->at + (is_binary ? 2 : 0), &end, is_binary ? 2 : 0);
    if (real_end > end && !isdigit((unsigned char)*end)) {
        p->at = real_end;
        return value_of_real(p->scope, accept(p, "f") ? &type_float : &type_double, real);
    }
    if (errno)
        scope_fail(p->scope, "%.40s does not fit in 64 bits", p->at);
    bool is_unsigned =
        integer > INT64_MAX || (*p->at == '0' && integer > INT32_MAX && integer <= UINT32_MAX);
    unsigned longs = 0;
    for (p->at = end; *p->at && strchr("uUlL", *p->at); p->at++) {
        is_unsigned |= tolower(*p->at) == 'u';
        longs += tolower(*p->at) == 'l';
    }
    bool is_wide = integer > (is_unsigned ? UINT32_MAX : INT32_MAX) || longs > 1 ||
                   (longs && scope_word_size(p->scope) == 8);
    return value_of_integer(p->scope, type_integer(is_wide ? 8 : 4, !is_unsigned), integer);
}

static Value character(Parser *p)
{
    static const char letters[] = "ntrabfv";
    uint64_t code = (uint8_t)*p->at;
    p->at += code != 0;
    if (code == '\\' && (isdigit((unsigned char)*p->at) || *p->at == 'x')) {
        char *end;
        code = *p->at == 'x' ? strtoul(p->at + 1, &end, 16) : strtoul(p->at, &end, 8);
        p->at = end;
    } else if (code == '\\' && *p->at) {
        const char *letter = strchr(letters, *p->at);
        code = (uint8_t)(letter ? "\n\t\r\a\b\f\v"[letter - letters] : *p->at);
        p->at++;
    }
    expect(p, "'");
    return value_of_integer(p->scope, &type_char, code);
}

static Value primary(Parser *p)
{
    Scope *scope = p->scope;
    Value value = nothing;
    RegisterInfo info;
    if (accept(p, "(")) {
        value = conditional(p);
        expect(p, ")");
        return value;
    }
    if (accept(p, "'"))
        return character(p);
    if (isdigit((unsigned char)p->at[*p->at == '.']))
        return number(p);
    bool is_register = accept(p, "$");
    const char *name = identifier(p);
    if (!*name)
        return expected(p, "a value");
    if (is_register && register_named(scope->machine->target.arch, name, &info))
        return value_of_register(scope, &info);
    if (is_register)
        scope_fail(scope, "there is no register $%s; `info registers` lists them", name);
    else if (!strcmp(name, "true") || !strcmp(name, "false"))
        return value_of_integer(scope, &type_bool, *name == 't');
    else if (!strcmp(name, "NULL") || !strcmp(name, "nullptr"))
        return value_of_integer(scope, type_pointer_to(scope, &type_void), 0);
    else if (!names_find_value(scope, name, &value))
        scope_fail(scope, "there is no '%s' here%s", name,
                   register_named(scope->machine->target.arch, name, &info)
                       ? scope_printf(scope, "; the register is $%s", name)
                       : "");
    return value;
}

/* As in GDB, . and -> both follow a pointer. */
static Value member(Parser *p, Value whole)
{
    Scope *scope = p->scope;
    const char *name = identifier(p);
    if (!*name)
        return expected(p, "a member's name");
    if (isdigit((unsigned char)*name)) /* of a Rust tuple */
        name = scope_printf(scope, "__%s", name);
    if (whole.type->kind == TYPE_REFERENCE)
        whole = value_follow(scope, whole);
    if (whole.type->kind == TYPE_POINTER || whole.type->kind == TYPE_ARRAY)
        whole = value_follow(scope, whole);
    Value value = nothing;
    if (!value_member(scope, &whole, name, &value))
        scope_fail(scope, "%s has no member '%s'", type_name(scope, whole.type), name);
    return value;
}

static Value element(Parser *p, Value whole)
{
    Scope *scope = p->scope;
    Value index = conditional(p);
    expect(p, "]");
    if (whole.type->kind == TYPE_REFERENCE)
        whole = value_follow(scope, whole);
    container_array(scope, &whole, &whole);
    if (whole.type->kind == TYPE_ARRAY)
        return value_part(scope, &whole, whole.type->target,
                          value_integer(scope, index) * whole.type->target->size);
    if (value_decay(scope, whole).type->kind != TYPE_POINTER)
        scope_fail(scope, "%s has no elements", type_name(scope, whole.type));
    return value_follow(scope, operate(scope, "+", whole, index));
}

static Value postfix(Parser *p)
{
    for (Value value = primary(p);;) {
        if (accept(p, ".") || accept(p, "->"))
            value = member(p, value);
        else if (accept(p, "["))
            value = element(p, value);
        else if (accept(p, "("))
            scope_fail(p->scope, "an expression cannot call a function; GDB can, through --gdb");
        else
            return value;
    }
}

static Value unary(Parser *p);

static Value size_of(Parser *p)
{
    p->scope->unevaluated++;
    const Type *type = type_in_parentheses(p);
    type = type ? type : unary(p).type;
    p->scope->unevaluated--;
    return value_of_integer(p->scope, type_integer(scope_word_size(p->scope), false), type->size);
}

static Value prefixed(Parser *p)
{
    Scope *scope = p->scope;
    const Type *integer = type_integer(sizeof(int32_t), true);
    const Type *type = type_in_parentheses(p);
    if (type)
        return value_convert(scope, unary(p), type);
    if (accept(p, "-"))
        return operate(scope, "*", unary(p), value_of_integer(scope, integer, UINT64_MAX));
    if (accept(p, "~"))
        return operate(scope, "^", unary(p), value_of_integer(scope, integer, UINT64_MAX));
    if (accept(p, "!"))
        return value_of_truth(scope, !value_is_true(scope, unary(p)));
    if (accept(p, "+"))
        return unary(p);
    if (accept(p, "&")) {
        Value value = unary(p);
        return value_address(scope, value.type->kind == TYPE_REFERENCE ? value_follow(scope, value)
                                                                       : value);
    }
    if (accept(p, "*")) {
        Value value = value_follow(scope, unary(p));
        return value.type->kind == TYPE_VOID
                   ? value_at(type_integer(scope_word_size(scope), false), value.address)
                   : value;
    }
    const char *before = p->at;
    if (strcmp(identifier(p), "sizeof") == 0)
        return size_of(p);
    p->at = before;
    return postfix(p);
}

static Value unary(Parser *p)
{
    if (!scope_enter(p->scope))
        return nothing;
    Value value = prefixed(p);
    scope_leave(p->scope);
    return value;
}

typedef struct Operator {
    const char *symbol;
    unsigned precedence;
} Operator;

/* Longer symbols come before those that they start with. */
static const Operator operators[] = {
    {"||", 1}, {"&&", 2}, {"==", 6}, {"!=", 6}, {"<=", 7}, {">=", 7}, {"<<", 8},
    {">>", 8}, {"|", 3},  {"^", 4},  {"&", 5},  {"<", 7},  {">", 7},  {"@", 9},
    {"+", 10}, {"-", 10}, {"*", 11}, {"/", 11}, {"%", 11},
};

static const Operator *accept_operator(Parser *p, unsigned least)
{
    const char *before = p->at;
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (!accept(p, operators[i].symbol))
            continue;
        if (operators[i].precedence >= least)
            return &operators[i];
        break;
    }
    p->at = before;
    return NULL;
}

static Value binary(Parser *p, unsigned least)
{
    Scope *scope = p->scope;
    Value left = unary(p);
    for (const Operator *op; (op = accept_operator(p, least));) {
        bool is_or = strcmp(op->symbol, "||") == 0;
        if (is_or || strcmp(op->symbol, "&&") == 0) {
            bool settled = value_is_true(scope, left) == is_or;
            scope->unevaluated += settled;
            bool right = value_is_true(scope, binary(p, op->precedence + 1));
            scope->unevaluated -= settled;
            left = value_of_truth(scope, settled ? is_or : right);
        } else if (op->symbol[0] == '@') {
            uint64_t count = value_integer(scope, binary(p, op->precedence + 1));
            value_address(scope, left);
            left = value_at(type_array_of(scope, left.type, count), left.address);
        } else {
            left = operate(scope, op->symbol, left, binary(p, op->precedence + 1));
        }
    }
    return left;
}

static Value conditional(Parser *p)
{
    Scope *scope = p->scope;
    Value test = binary(p, 0);
    if (!accept(p, "?") || !scope_enter(scope))
        return test;
    bool truth = value_is_true(scope, test);
    scope->unevaluated += !truth;
    Value first = conditional(p);
    scope->unevaluated -= !truth;
    expect(p, ":");
    scope->unevaluated += truth;
    Value second = conditional(p);
    scope->unevaluated -= truth;
    scope_leave(scope);
    return truth ? first : second;
}

Value expression_prefix(Scope *scope, const char **text)
{
    Parser parser = {scope, *text};
    Value value = conditional(&parser);
    skip_space(&parser);
    *text = parser.at;
    return value;
}

Value expression_value(Scope *scope, const char *text)
{
    Value value = expression_prefix(scope, &text);
    if (*text == '=')
        scope_fail(scope, "'==' compares, and the command `set` assigns");
    else if (*text)
        expected(&(Parser){scope, text}, "an operator");
    return value;
}

const Type *expression_type(Scope *scope, const char *text)
{
    scope->unevaluated++;
    const Type *type = type_in_parentheses(&(Parser){scope, scope_printf(scope, "(%s)", text)});
    type = type ? type : expression_value(scope, text).type;
    scope->unevaluated--;
    return type;
}

// NOLINTEND(misc-no-recursion)
