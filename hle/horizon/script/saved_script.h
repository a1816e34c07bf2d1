/* Writes what was played as a script that repeats it, frame for frame. */
#pragma once

#include "hle/horizon/horizon.h"

/* Without --save-script, these do nothing. */

/* What the program is given in this frame. */
void saved_script_add_controls(Horizon *h, const Controls *now);
/* Any other step of this frame. `text` is its argument, or NULL. */
void saved_script_add_step(Horizon *h, const char *command, const char *text);
