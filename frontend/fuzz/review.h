/* Runs all that a campaign has kept once more, for the stacks' bounds and for --coverage. */
#pragma once

#include "frontend/fuzz/folder.h"
#include "frontend/fuzz/summary.h"

/* The search has no use for the tools that write a file, so this takes them out of its runs. */
void review_set_tools_aside(Settings *settings);

/* Fills in the summary's `review`. No other target may be running. */
void review_corpus(Summary *summary, const Folder *folder, Bytes first_input);
