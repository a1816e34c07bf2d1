/* C's binary operators, with its conversions. */
#pragma once

#include "core/explain/inspect/value.h"

/* `symbol` is one of * / % + - << >> < <= > >= == != & ^ |. */
Value operate(Scope *scope, const char *symbol, Value left, Value right);

/* 0 or 1, as an int. */
Value value_of_truth(Scope *scope, bool truth);
bool value_is_true(Scope *scope, Value value);
