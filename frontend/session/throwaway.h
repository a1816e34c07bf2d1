/* --throwaway and --input-at: a run that is cut off from the host, with its input as a file. */
#pragma once

#include "frontend/cli/settings.h"

/* Cuts the settings' runs off, and puts the input where --input-at says. */
void throwaway_configure(Settings *settings);

/* Makes all of our stdin their input, unless it is a terminal. */
bool throwaway_take_stdin(Settings *settings, Failure *failure);

/* If either option was given: the same, with our stdin as the input and the output shown. */
bool throwaway_from_options(Settings *settings, Failure *failure);
