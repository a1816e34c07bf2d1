/* What a piece of code was written in, for checks whose rules hold only in some languages. */
#pragma once

#include "core/program/symbols/symbols.h"

typedef enum Language {
    LANGUAGE_UNKNOWN,
    LANGUAGE_C, /* or C++ */
    LANGUAGE_RUST,
    LANGUAGE_GO,
    LANGUAGE_OCAML,
    LANGUAGE_ASSEMBLY,
} Language;

/*
 * By the name of its source file. Code without lines counts as the language whose runtime is in the
 * same file, if there is one.
 */
Language language_at(Symbols *symbols, GuestAddr pc);
