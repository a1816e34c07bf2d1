/* Lines of the guest's source files. */
#pragma once

#include "core/program/symbols/symbols.h"

/* The place's line without its ending, to be freed; NULL if it cannot or should not be read. */
char *source_line(const SourcePlace *place);
/* The same for a whole file. */
char *source_text(const char *path);
