/* What a 3DS guest needs of the frontend: somewhere for its text and pictures, and a window. */
#pragma once

#include "frontend/cli/settings.h"

/* Fills in the guest's callbacks. Nothing is opened until the guest uses one. */
void devices_3ds_connect(Settings *settings);

/* Call once the program is loaded. Opens the window and the sound file, if they are wanted. */
bool devices_3ds_start(const Machine *machine, Failure *failure);

/* False if some of the guest's output could not be written. */
bool devices_3ds_finish(Failure *failure);
