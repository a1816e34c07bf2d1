/* Makes a process of a 3DSX or ELF file. */
#pragma once

#include "hle/horizon/horizon.h"

bool program_is_3ds_elf(const ElfFile *elf);

/* `elf` is NULL for a 3DSX. On success the main thread is ready to run. */
MUST_CHECK bool program_load(Horizon *h, const ElfFile *elf, Failure *failure);
