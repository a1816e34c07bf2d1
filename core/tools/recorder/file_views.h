/*
 * A mapping of a file changes without a store to it when the guest writes to the file, or stores to
 * a second mapping of it. This tool puts both into a journal.
 */
#pragma once

#include "core/machine/tool.h"
#include "core/tools/recorder/journal.h"

#include <sys/stat.h>

/* Call after recorder_start, whose records these follow. */
void file_views_attach(Machine *machine, Journal *journal);

/* False while no mapping could change, so that the caller need not ask the host about a file. */
bool file_views_exist(const Machine *machine);

/* The file, whose status is now `file`, has new bytes at [start, end), or has become shorter. */
void file_views_note_change(Machine *machine, const struct stat *file, uint64_t start,
                            uint64_t end);
