/* Which instructions of a file stand for which source lines, functions and branches. */
#pragma once

#include "core/program/symbols/module.h"
#include "core/tools/coverage/counts.h"
#include "core/tools/coverage/lcov.h"

typedef struct Sites Sites;

/*
 * Reads all of the module's line tables, which it must have. System headers and standard libraries
 * are left out, and with `needs_source` so is every source file that is not on this machine.
 */
Sites *sites_find(Module *module, bool needs_source);
bool sites_have_lines(const Sites *sites);
void sites_free(Sites *sites);

/* Adds what the counts say about the source to `all`. Code that never ran is added as zeros. */
void sites_add_up(const Sites *sites, CountChunk *counts, SourceCounts **all);
