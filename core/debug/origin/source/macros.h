/* Expands a project's own macros, as far as that is certain without the compiler's options. */
#pragma once

#include "core/debug/origin/source/tokens.h"

/* An stb_ds map from a name to the `#define` lines that it has. */
typedef struct Macro {
    const char *key;
    const Token **definitions; /* an stb_ds array; each is the name in such a line */
    bool is_uncertain;         /* even a single definition may not have been in force */
    bool is_expanding;
} Macro;

void macros_collect(Macro **macros, const Token *file);

/*
 * The file's code, as an stb_ds array with margins and matched brackets; or NULL if they do not
 * match. Every branch of an `#if` is kept. What a macro gives has the place of the macro's name, as
 * it has in debug info.
 */
Token *macros_expand(Macro *macros, const Token *file);
