/* Stops a moving guest at Ctrl-C or a word from GDB, and lets signals end us while it stands. */
#pragma once

#include "core/debug/debugger.h"

/* Call once the guest is loaded. With `has_prompt`, Ctrl-C never ends the process. */
void interrupts_catch(Debugger *debugger, bool has_prompt);

/* Anything that arrives on this socket during a move interrupts it. */
void interrupts_listen(int socket);

/* Gives the signals back to the guest. */
void interrupts_release(void);

/* Bracket whatever runs the guest. False if an interruption is waiting already. */
bool interrupts_begin_move(void);
void interrupts_end_move(void);

/* Whether there was one since this was last asked. */
bool interrupts_take(void);
