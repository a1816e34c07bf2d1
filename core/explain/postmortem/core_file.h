/* The guest's memory and threads as a Linux ELF core file, for GDB. */
#pragma once

#include "core/machine/machine.h"

#include <stdio.h>

/* The thread with the id `crashed` comes first, which makes it the one that GDB shows. */
void core_file_write(FILE *stream, Machine *machine, uint32_t crashed);
