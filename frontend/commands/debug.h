/* Hands a run or a replay to a person: at the console, or through GDB. */
#pragma once

#include "core/debug/debugger.h"
#include "frontend/cli/settings.h"

/* A program that the guest executes is not debugged. */
static inline bool debug_is_wanted(const Settings *settings)
{
    return (settings->debug || settings->gdb_port.given) && !settings->exec_state.given;
}

/* Returns when they are done, and in a guest's forked child once that has ended. */
bool debug_session(const Settings *settings, Debugger *debugger, Failure *failure);
