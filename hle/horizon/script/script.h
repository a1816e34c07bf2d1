/* Plays --script and --press. */
#pragma once

#include "hle/horizon/horizon.h"

MUST_CHECK bool script_load(Horizon *h, Failure *failure);

/* Takes this frame's steps and adds what they hold to `controls`. False once one says to quit. */
bool script_step(Horizon *h, Controls *controls);
/* Whether a step is to come whatever the program does. */
bool script_has_input_left(const Horizon *h);

/* Takes the screenshots that are left, and reports the text that never came. */
void script_finish(Horizon *h);

void controls_merge(Controls *controls, const Controls *more);
