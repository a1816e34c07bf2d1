/* From a semihosting trap to its handler, and back with the result. */
#pragma once

#include "hle/semihosting/state.h"

/* The program's PC must be past the trap, which was at `pc`. */
void semihost_serve(Semihost *semihost, GuestAddr pc);
/* Goes on with a call whose wait has ended. */
void semihost_continue(Semihost *semihost);
