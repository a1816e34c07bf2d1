/* --throwaway, --input-at and --entry: a run that is cut off from the host, and its input. */
#pragma once

#include "frontend/cli/settings.h"

/* Cuts the settings' runs off, and puts the input where --input-at says. */
void throwaway_configure(Settings *settings);

/* Makes all of our stdin their input, unless it is a terminal. */
bool throwaway_take_stdin(Settings *settings, Failure *failure);

/* With --entry, has the function get the run's input. `entry` must outlive the run. */
void throwaway_add_entry(RunOptions *options, EntryOptions *entry);

/* If any of the options was given: the same, with our stdin as the input and the output shown. */
bool throwaway_from_options(Settings *settings, Failure *failure);
