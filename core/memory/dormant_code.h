/*
 * Keeps the code of pages that are unmapped for a while. A search that visits the start of a run
 * would otherwise lose every library's translations each time.
 */
#pragma once

#include "core/memory/memory.h"

/*
 * From now on, the listener does not hear that a read-only page of code is unmapped or protected.
 * So its code may run although the guest could not fetch it, which is safe only in a replay.
 */
void mem_keep_dormant_code(GuestMemory *memory);

/*
 * Call it before each run. The listener hears of those pages that are executable again but differ.
 * If the run is going to end in a fault, it hears of those that are not executable too.
 */
void mem_review_dormant_code(GuestMemory *memory, bool will_fault);
