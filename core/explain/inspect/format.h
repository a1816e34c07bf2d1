/* Values as text, in GDB's notation. */
#pragma once

#include "core/explain/inspect/value.h"

typedef struct Format {
    char letter;       /* of FORMAT_LETTERS, or 0 for the type's own way */
    bool omit_members; /* structures and arrays read "..." */
} Format;

#define FORMAT_LETTERS "xduotcafzs"

/* One line that lasts as long as the scope. What cannot be read says so in its place. */
const char *format_value(Scope *scope, const Value *value, Format format);

/* "0x00010468 <main+8>". */
const char *format_address(Scope *scope, GuestAddr address);

/* The quoted string at `address`. `*length` gets how many bytes it took. */
const char *format_string(Scope *scope, GuestAddr address, uint64_t *length);
