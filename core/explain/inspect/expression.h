/* Expressions as in C, with GDB's $register and array@length. They change nothing in the guest. */
#pragma once

#include "core/explain/inspect/value.h"

Value expression_value(Scope *scope, const char *text);

/* Reads as much of `*text` as is an expression, and moves `*text` past it. */
Value expression_prefix(Scope *scope, const char **text);

/* `text` may name the type itself. */
const Type *expression_type(Scope *scope, const char *text);
