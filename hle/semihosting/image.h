/* Lays a bare-metal program out in memory, with RAM for its heap and its stack. */
#pragma once

#include "hle/semihosting/state.h"

bool image_uses_first_page(const ElfFile *elf);

/* Also points the thread at the program's start. */
bool image_place(Semihost *semihost, const ElfFile *elf, Failure *failure);

/* For SYS_HEAPINFO: makes sure that both exist. */
bool image_provide_heap_and_stack(Semihost *semihost, Failure *failure);

/* True if the fault has made room for a stack, so that the instruction can be tried again. */
bool image_claims_fault(Semihost *semihost, const Fault *fault);
