/* Finds the Rust panic or the sanitizer's report behind a plain exit. */
#pragma once

#include "core/machine/findings/finding.h"
#include "core/machine/machine.h"

typedef struct Past Past;

/* The function that every Rust panic passes through, which is there for debuggers to stop at. */
bool find_rust_panic(Symbols *symbols, Symbol *function);

/* Whether the exit may be the end of a panic or of a sanitizer's report. */
bool exit_has_cause(const Machine *machine);
/* Its finding, or NULL. */
Finding *explain_exit(Past *past, int status);
