/* Turns the text of a place or of a watched object into addresses, lines and values. */
#include "core/debug/parse.h"

#include "core/explain/inspect/expression.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Before the program's own code runs, a bare line number is in the file that has main. */
static const char *default_file(Scope *scope)
{
    Symbol main;
    SourcePlace place = scope->frame.place;
    if ((!place.path || !scope->machine->instructions) &&
        symbols_find(scope->machine->symbols, "main", &main))
        symbols_locate(scope->machine->symbols, main.address, &place, 1);
    if (!place.path)
        scope_fail(scope, "there is no source file here; give FILE:LINE");
    return place.path;
}

BreakpointSpec parse_place(Scope *scope, const char *text)
{
    const char *colon = strrchr(text, ':');
    const char *digits = colon ? colon + 1 : text;
    if (!*text)
        return (BreakpointSpec){.kind = BREAKPOINT_ADDRESS, .address = scope->frame.regs.pc};
    if (*text == '*' || strncasecmp(text, "0x", 2) == 0)
        return (BreakpointSpec){
            .kind = BREAKPOINT_ADDRESS,
            .address = value_integer(scope, expression_value(scope, text + (*text == '*')))};
    if (strchr("+-", *text) && isdigit((unsigned char)text[1]))
        return (BreakpointSpec){.kind = BREAKPOINT_LINE,
                                .name = default_file(scope),
                                .line = scope->frame.place.line + strtol(text, NULL, 10)};
    if (!*digits || digits[strspn(digits, "0123456789")])
        return (BreakpointSpec){.kind = BREAKPOINT_FUNCTION, .name = text};
    return (BreakpointSpec){
        .kind = BREAKPOINT_LINE,
        .name =
            colon ? scope_printf(scope, "%.*s", (int)(colon - text), text) : default_file(scope),
        .line = min_u64(strtoull(digits, NULL, 10), INT32_MAX),
    };
}

Value parse_watched(Scope *scope, const char **text)
{
    bool is_register = **text == '$';
    Value value = expression_prefix(scope, text);
    if (value.type->kind == TYPE_REFERENCE)
        value = value_follow(scope, value);
    if (!value.in_memory && !is_register && (value.home || value.missing || value.is_bit_field))
        value_address(scope, value);
    if (!value.in_memory) {
        const Type *target =
            value.type->kind == TYPE_POINTER ? type_target(scope, value.type) : NULL;
        value = value_at(target && target->kind != TYPE_VOID
                             ? target
                             : type_of_size(scope, scope_word_size(scope)),
                         value_integer(scope, value));
    }
    if (isdigit((unsigned char)**text))
        value.type = type_of_size(scope, value_integer(scope, expression_prefix(scope, text)));
    if (!value.type->size || value.address + value.type->size < value.address)
        scope_fail(scope, "give the number of bytes after the address");
    return value;
}
