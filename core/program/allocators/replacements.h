/*
 * Allocators such as jemalloc have many more ways in than `malloc`, their `operator new` among
 * them. Following only some would make the others look like the program's mistakes.
 */
#pragma once

#include "core/program/symbols/module.h"

/* The name of such an allocator whose code is in the file, or NULL. It may not be in use. */
const char *replacement_allocator_in(Module *module);
/* Whether the text is among the file's constants. */
bool module_has_text(Module *module, const char *text);
