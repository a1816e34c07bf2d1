/* Finds debug info that is kept apart from a program. Only local files are looked at. */
#pragma once

#include "core/program/elf/elf_open.h"

/* By build ID, then by .gnu_debuglink. `sysroot` may be NULL. NULL if none matches. */
Elf *debug_file_for(Elf *elf, const char *path, const char *sysroot);
Elf *debug_file_by_id(Bytes build_id, const char *sysroot);
