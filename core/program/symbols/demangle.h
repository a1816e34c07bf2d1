/* Linker names as people know them. */
#pragma once

#include "core/base/base.h"

/*
 * Demangles C++ and Rust, and drops what toolchains append: ".constprop.0", "@GLIBC_2.4", Rust's
 * hash. The caller frees the result.
 */
char *demangle(const char *name);

/* Whether `wanted` is the demangled `name`, with or without its parameters. */
bool demangles_to(const char *name, const char *wanted);
