/* What a 3DS guest needs of the frontend: somewhere for its text and pictures, and a window. */
#pragma once

#include "core/explain/report/report.h"
#include "frontend/cli/settings.h"

/* Fills in the guest's callbacks. Nothing is opened until the guest uses one. */
void devices_3ds_connect(Settings *settings);

/* Call once the program is loaded. Opens the window and the sound file, if they are wanted. */
bool devices_3ds_start(const Machine *machine, Failure *failure);

/* Gives the report its pictures. False if some of the guest's output could not be written. */
bool devices_3ds_finish(Report *report, Failure *failure);
