/* Makes an object file readable like a linked one. Only its private mapping changes. */
#pragma once

#include "core/program/elf/elf_open.h"

/* Gives each section an address, and applies the relocations of the debug sections. */
void object_lay_out(Elf *elf);
