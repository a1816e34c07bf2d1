/*
 * The two ways in which the kernel calls the program's own code: an exception handler, as set by
 * libctru's threadOnException, and the function that is given to svcBackdoor.
 */
#pragma once

#include "hle/horizon/kernel/thread.h"

/* True if the thread goes on, or if the run has been ended here. */
bool exceptions_claim_fault(Thread *thread, const Fault *fault);

/*
 * Call when the run is about to end. A handler that never resumed the program has only shown the
 * crash, so this ends the run with that crash, and returns true.
 */
bool exceptions_end_run(Horizon *h);
