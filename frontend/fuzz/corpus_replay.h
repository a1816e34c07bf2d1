/* Runs all that a campaign has kept once more, for the stacks' bounds and for --coverage. */
#pragma once

#include "frontend/fuzz/folder.h"
#include "frontend/fuzz/summary.h"

/* The search has no use for the tools that write a file, so this takes them out of its runs. */
void corpus_replay_reserve_tools(Settings *settings);

/* Fills in the summary's `replay`. No other target may be running. */
void corpus_replay_run(Summary *summary, const Folder *folder, Bytes first_input);
