/* The notes of a core file, which describe the process and each thread's registers. */
#pragma once

#include "core/machine/machine.h"

/* The contents of a core file's PT_NOTE segment, as an stb_ds array. */
uint8_t *core_notes(Machine *machine, uint32_t crashed);

/* A Linux guest's, as an stb_ds array. */
uint8_t *core_auxiliary_vector(Machine *machine);
