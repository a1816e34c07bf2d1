/* How a user names a place in the code, or bytes to watch. An error fails the scope. */
#pragma once

#include "core/debug/debugger.h"
#include "core/explain/inspect/value.h"

/* Reads [FILE:]FUNCTION, [FILE:]LINE, +LINES or *ADDRESS. The name lasts as long as the scope. */
BreakpointSpec parse_place(Scope *scope, const char *text);

/* Reads an object, or an address and an optional size, and moves `*text` past it. */
Value parse_watched(Scope *scope, const char **text);
