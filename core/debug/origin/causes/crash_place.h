/* Corrects the place of a crash, where the run's past shows more than its last state. */
#pragma once

#include "core/debug/origin/history/past.h"
#include "core/machine/findings/findings.h"

/* The rows of a backtrace for the program's own innermost call, as the past shows them. */
Backtrace corrected_rows(Past *past, const Finding *finding);

/* A function that ended by jumping to the library gets its row, and merged code its own line. */
void correct_backtrace(Finding *finding, const Backtrace *corrected);
