/*
 * A parser of nested lists behind a magic number, to be fuzzed: "NEST", then a value such as
 * `[1,{a:[2]}]`. A map takes more stack than a list, and a string more than a number. With
 * MAX_LEVELS it refuses deeper nesting. With BUGS, two words crash it.
 */
#pragma once

#include <stdlib.h>
#include <string.h>

#ifndef MAX_LEVELS
#define MAX_LEVELS 0
#endif

typedef struct Parser {
    const char *next, *end;
    unsigned level;
} Parser;

static int accept(Parser *parser, char wanted)
{
    return parser->next < parser->end && *parser->next == wanted && parser->next++;
}

/* Copies up to `last`, and returns how many bytes that was. */
static int take_until(Parser *parser, char last, volatile char *text, int room)
{
    int length = 0;
    while (length < room && parser->next < parser->end && !accept(parser, last))
        text[length++] = *parser->next++;
    return length;
}

static __attribute__((noinline)) int parse_string(Parser *parser)
{
    volatile char text[200];
    return take_until(parser, '"', text, sizeof text) < (int)sizeof text;
}

static int parse_value(Parser *parser);

static __attribute__((noinline)) int parse_list(Parser *parser)
{
    while (parse_value(parser) && accept(parser, ','))
        continue;
    return accept(parser, ']');
}

static __attribute__((noinline)) int parse_map(Parser *parser)
{
    volatile char key[48];
    while (take_until(parser, ':', key, sizeof key) && parse_value(parser) && accept(parser, ','))
        continue;
    return accept(parser, '}');
}

static __attribute__((noinline)) int parse_value(Parser *parser)
{
#ifdef BUGS
    if (accept(parser, '!'))
        abort();
    if (accept(parser, '*'))
        *(volatile int *)(size_t)parser->level = 0;
#endif
    if (accept(parser, '"'))
        return parse_string(parser);
    if (MAX_LEVELS && parser->level == MAX_LEVELS)
        return 0;
    parser->level++;
    const int ok = accept(parser, '[')   ? parse_list(parser)
                   : accept(parser, '{') ? parse_map(parser)
                                         : accept(parser, '1');
    parser->level--;
    return ok;
}

static __attribute__((noinline)) int parse(const char *text, size_t size)
{
    const size_t magic = strlen("NEST");
    return size >= magic && memcmp(text, "NEST", magic) == 0 &&
           parse_value(&(Parser){text + magic, text + size, 0});
}
