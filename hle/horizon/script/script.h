/* Plays --script and --press. */
#pragma once

#include "hle/horizon/horizon.h"

MUST_CHECK bool script_load(Horizon *h, Failure *failure);
/* Call once the program is loaded. */
void script_start(Horizon *h);
/* Answers the software keyboard, or cancels it with NULL. False if it is not open. */
bool script_type(Horizon *h, const char *text);

/* Takes this frame's steps and adds what they hold to `controls`. False once one says to quit. */
bool script_step(Horizon *h, Controls *controls);
/* Whether a step is to come whatever the program does. */
bool script_has_input_left(const Horizon *h);

/* Takes the screenshots that are left, and reports the text that never came. */
void script_finish(Horizon *h);

void controls_merge(Controls *controls, const Controls *more);
