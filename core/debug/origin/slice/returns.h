/* Finds the `return` statement that a call ended with. */
#pragma once

#include "core/debug/origin/history/statements.h"

/*
 * For the last call to return before `use`. The instruction that sets a result may have any line,
 * and often has that of the closing brace.
 */
bool find_return_statement(Past *past, uint64_t use, Site *site, Statement *statement);
