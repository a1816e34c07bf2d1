/* Names for the linker's call stubs, which have no symbols. */
#pragma once

#include "core/program/elf/elf_open.h"

typedef struct PltEntry {
    GuestAddr start, end;
    const char *name;   /* of the function that it leads to; NULL for an ifunc of the same file */
    GuestAddr resolver; /* of that ifunc */
} PltEntry;

/* Each gives an stb_ds array. */
PltEntry *plt_entries(Elf *elf);
GuestAddr *ifunc_resolvers(Elf *elf);
