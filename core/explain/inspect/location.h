/* Finds a variable by its DWARF location, which in optimised code changes from place to place. */
#pragma once

#include "core/explain/inspect/value.h"

Value location_value(Scope *scope, Entry *variable);

/* An attribute that may be known only at run time, such as the length of an array. */
bool location_number(Scope *scope, Dwarf_Die *die, unsigned attribute, uint64_t *number);
