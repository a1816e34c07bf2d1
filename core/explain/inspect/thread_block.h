/* Where a thread keeps each file's thread-local variables. */
#pragma once

#include "core/machine/machine.h"

typedef struct ThreadBlock {
    GuestAddr module; /* an address in the file */
    GuestAddr bias;   /* of the file */
    GuestAddr address;
} ThreadBlock;

/* Those that the thread has been given so far; an stb_ds array for the caller to free. */
ThreadBlock *thread_blocks(Machine *machine, const GuestThread *thread);

/* For the file that is loaded at `bias`. False if the thread has no such block yet. */
bool thread_block_of(Machine *machine, const GuestThread *thread, GuestAddr bias, GuestAddr *block);
