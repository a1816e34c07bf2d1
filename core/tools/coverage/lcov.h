/* Counts by source file, which can be added up, and written and read as an lcov tracefile. */
#pragma once

#include "core/base/base.h"

#include <stdio.h>

/* An stb_ds map, which starts as NULL. */
typedef struct SourceCounts SourceCounts;

/* Each of these adds to what that line, function or branch has already. */
void lcov_add_line(SourceCounts **all, const char *path, unsigned line, uint64_t count);
void lcov_add_function(SourceCounts **all, const char *path, unsigned line, const char *name,
                       uint64_t count);
/* `index` tells the branches of one line apart. */
void lcov_add_branch(SourceCounts **all, const char *path, unsigned line, unsigned index,
                     uint64_t passed, uint64_t taken);

void lcov_write(FILE *stream, SourceCounts *all);
/* Adds what lcov_write wrote. The text is overwritten. */
void lcov_read(SourceCounts **all, char *text);
SourceCounts *lcov_copy(SourceCounts *all);
void lcov_free(SourceCounts *all);
