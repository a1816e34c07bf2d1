/* Makes a process of a 3DSX, CIA, CXI or ELF file. */
#pragma once

#include "hle/horizon/horizon.h"

bool program_is_3ds_elf(const ElfFile *elf);

/* `elf` is NULL for the other kinds. On success the main thread is ready to run. */
MUST_CHECK bool program_load(Horizon *h, const ElfFile *elf, Failure *failure);
