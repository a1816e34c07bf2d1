/* Adds its cause to the finding that ended a run, before anything reports it. */
#pragma once

#include "core/debug/debugger.h"

/* Does nothing for a run that ended well. After a long run, the place is printed at once. */
void cause_find(Debugger *debugger);
